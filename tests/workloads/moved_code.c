/*
 * Computes in count(), for the given seconds of CPU time, after it has done this to its own code:
 *
 *   copied   replaced it by an anonymous copy, as programs do that want huge pages
 *   swapped  made the copy elsewhere, and moved it into place with mremap()
 *   moved    moved the file's own pages to another address
 *   patched  replaced it by other code
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#define PAGE 65536 /* or a multiple of it */
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)

/* Its machine code refers to nothing outside itself, and its pages hold nothing else. */
__attribute__((section("movable"), noinline, used, aligned(PAGE))) static void count(void)
{
	for (volatile int i = 0; i < 1000000; i++)
		continue;
}
__asm__(".pushsection movable, \"ax\"\n.subsection 1\n.balign 65536\n.popsection");

extern char __start_movable[];

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;
	char *code = __start_movable;
	char *spare = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, ANONYMOUS, -1, 0);
	memcpy(spare, code, PAGE);
	if (strcmp(argv[1], "patched") == 0)
		memset(spare + 512, 0x55, 512);

	if (strcmp(argv[1], "moved") == 0) {
		code = mremap(code, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, spare);
	} else if (strcmp(argv[1], "swapped") == 0) {
		mprotect(spare, PAGE, PROT_READ | PROT_EXEC);
		code = mremap(spare, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, code);
	} else {
		code = mmap(code, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, ANONYMOUS | MAP_FIXED,
			    -1, 0);
		mprotect(memcpy(code, spare, PAGE), PAGE, PROT_READ | PROT_EXEC);
	}
	__builtin___clear_cache(code, code + PAGE);

	puts("ready");
	fflush(stdout);
	while ((double)clock() < strtod(argv[2], NULL) * CLOCKS_PER_SEC)
		((void (*)(void))code)();
	return 0;
}
