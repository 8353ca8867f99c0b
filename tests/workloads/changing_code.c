/*
 * Runs code that is not in its own binary, each kind for a tenth of a second of CPU time.
 *
 *   plugins LIBRARY...  loads each, calls its run() and unloads it; prints where it was
 *   vdso                reads the clock
 */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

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

int main(int argc, char **argv)
{
	if (argc > 1 && strcmp(argv[1], "plugins") == 0)
		return run_plugins(argv + 2);
	repeat(read_clock);
	return 0;
}
