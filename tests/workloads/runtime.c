/*
 * A runtime in small: runtime map|dump|none SECONDS [LOCK]. It prints its pid and the address of
 * its generated code, and computes there for that much CPU time. It lists the code as "first" in
 * /tmp/perf-PID.map or ./jit-PID.dump; with a jitdump, "second" then takes the same address for as
 * long again. In the end it waits for a lock on the file LOCK.
 */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

/* Its machine code refers to nothing outside itself, so a copy runs anywhere. */
__attribute__((section("template"), noinline, used)) static void generated(void)
{
	for (volatile int i = 0; i < 1000000; i++)
		continue;
}

extern const char __start_template[], __stop_template[];

static FILE *open_dump(void)
{
	char path[64];
	snprintf(path, sizeof(path), "jit-%d.dump", getpid());
	FILE *dump = fopen(path, "w+");
	uint32_t header[10] = { 0x4a695444, 1, sizeof(header), [5] = (uint32_t)getpid() };
	if (!dump ||
	    mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0) == MAP_FAILED)
		exit(1);
	fwrite(header, sizeof(header), 1, dump);
	return dump;
}

static void put_load(FILE *dump, const char *name, const char *code, size_t size)
{
	static uint64_t index;
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	uint64_t record[7] = {
		(sizeof(record) + strlen(name) + 1 + size) << 32,
		(uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec,
		[3] = (uintptr_t)code,
		(uintptr_t)code,
		size,
		index++,
	};
	fwrite(record, sizeof(record), 1, dump);
	fwrite(name, strlen(name) + 1, 1, dump);
	fwrite(code, size, 1, dump);
	fflush(dump);
}

__attribute__((noinline)) static void interpret(void (*code)(void), double seconds)
{
	for (clock_t start = clock(); (double)(clock() - start) < seconds * CLOCKS_PER_SEC;)
		code();
}

int main(int argc, char **argv)
{
	size_t size = (size_t)(__stop_template - __start_template);
	char *code = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (argc < 3 || code == MAP_FAILED ||
	    mprotect(memcpy(code, __start_template, size), size, PROT_READ | PROT_EXEC) < 0)
		return 1;
	__builtin___clear_cache(code, code + size);

	char path[64];
	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	FILE *map = strcmp(argv[1], "map") == 0 ? fopen(path, "w") : NULL;
	FILE *dump = strcmp(argv[1], "dump") == 0 ? open_dump() : NULL;
	if (map) {
		fprintf(map, "%lx %zx first\n", (unsigned long)code, size);
		fclose(map);
	}
	if (dump)
		put_load(dump, "first", code, size);
	printf("%d %p\n", getpid(), code);
	fflush(stdout);

	void (*function)(void) = (void *)code;
	interpret(function, strtod(argv[2], NULL));
	if (dump) {
		put_load(dump, "second", code, size);
		interpret(function, strtod(argv[2], NULL));
	}
	return argc > 3 && flock(open(argv[3], O_RDONLY), LOCK_EX) < 0;
}
