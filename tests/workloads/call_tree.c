/*
 * Spends CPU time in a known call tree, for SECONDS of it:
 *
 *   60%  main > run > left > spin
 *   20%  main > run > right > inlined > spin
 *   20%  main > run > deep > deep > deep > deep > spin
 *
 * -DSPIN=name renames the leaf, to make another version of the program.
 */
#include <stdlib.h>
#include <time.h>

#ifndef SPIN
#define SPIN spin
#endif

#define UNIT 100000
#define SEPARATE __attribute__((noinline, noclone))
/* After a call, this keeps it from becoming a jump. */
#define STAY() __asm__ volatile("" ::: "memory")

static volatile long units = 1, depth = 4;

SEPARATE void SPIN(long n)
{
	volatile long sum = 0;
	for (long i = 0; i < n; i++)
		sum += i;
}

SEPARATE void left(void)
{
	SPIN(3 * units * UNIT);
	STAY();
}

static inline __attribute__((always_inline)) void inlined(void)
{
	SPIN(units * UNIT);
	STAY();
}

SEPARATE void right(void)
{
	inlined();
	STAY();
}

SEPARATE void deep(long n)
{
	if (n > 1)
		deep(n - 1);
	else
		SPIN(units * UNIT);
	STAY();
}

SEPARATE void run(void)
{
	for (int i = 0; i < 10; i++) {
		left();
		right();
		deep(depth);
	}
}

int main(int argc, char **argv)
{
	double seconds = argc > 1 ? atof(argv[1]) : 1;
	while ((double)clock() / CLOCKS_PER_SEC < seconds)
		run();
	return 0;
}
