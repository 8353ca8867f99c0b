/*
 * Makes 50 32-bit calls of getpid, whose number is writev's on x86-64, in a child and then in the
 * parent. Built for x86-64, it follows each with the 64-bit getpid. It needs no C library.
 */
enum {
	EXIT = 1,
	FORK = 2,
	WAITPID = 7,
	GETPID = 20,
	GETPID_64 = 39
};

static long call32(long number, long first)
{
	__asm__ volatile("int $0x80" : "+a"(number) : "b"(first), "c"(0), "d"(0) : "memory");
	return number;
}

static void call64(long number)
{
#ifdef __x86_64__
	__asm__ volatile("syscall" : "+a"(number) : : "rcx", "r11", "memory");
#endif
}

void run(void);
void run(void)
{
	long child = call32(FORK, 0);
	if (child > 0)
		call32(WAITPID, child);
	for (int i = 0; i < 50; i++) {
		call32(GETPID, 0);
		call64(GETPID_64);
	}
	call32(EXIT, 0);
}
