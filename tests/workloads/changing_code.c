/*
 * Runs code that is not in its own binary, each kind for a tenth of a second of CPU time.
 *
 *   plugins LIBRARY...  loads each, calls its run() and unloads it; prints where it was
 *   vdso                reads the clock
 *   jit                 runs generated code, lists it in /tmp/perf-PID.map, prints PID
 */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static void repeat(void (*work)(void))
{
	for (clock_t start = clock(); clock() - start < CLOCKS_PER_SEC / 10;)
		work();
}

static int run_plugins(char **paths)
{
	for (; *paths; paths++) {
		void *library = dlopen(*paths, RTLD_NOW);
		if (!library)
			return 1;
		void (*run)(void) = dlsym(library, "run");
		printf("%p\n", run);
		repeat(run);
		dlclose(library);
	}
	return 0;
}

static void read_clock(void)
{
	struct timespec now;
	for (int i = 0; i < 10000; i++)
		clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
}

/* Its machine code refers to nothing outside itself, so a copy runs anywhere. */
__attribute__((section("template"), noinline, used)) static void count(void)
{
	for (volatile int i = 0; i < 1000000; i++)
		continue;
}

extern const char __start_template[], __stop_template[];

static int run_generated(void)
{
	size_t size = (size_t)(__stop_template - __start_template);
	char *code = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char path[64];
	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	FILE *map = fopen(path, "w");
	if (code == MAP_FAILED || !map ||
	    mprotect(memcpy(code, __start_template, size), size, PROT_READ | PROT_EXEC) < 0)
		return 1;
	__builtin___clear_cache(code, code + size);
	fprintf(map, "%lx %zx LazyCompile:*hot; app.js:1\n", (unsigned long)code, size);
	fclose(map);

	printf("%d\n", getpid());
	repeat((void (*)(void))code);
	return 0;
}

int main(int argc, char **argv)
{
	if (argc > 1 && strcmp(argv[1], "plugins") == 0)
		return run_plugins(argv + 2);
	if (argc > 1 && strcmp(argv[1], "jit") == 0)
		return run_generated();
	repeat(read_clock);
	return 0;
}
