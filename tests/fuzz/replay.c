/*
 * Stands in for libFuzzer in ordinary builds: gives a fuzz target the empty input and then each
 * file that matches. Every input has an allocation of exactly its size, so that a sanitizer sees a
 * read past the end.
 */

#include <err.h>
#include <glob.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
__attribute__((weak)) int LLVMFuzzerInitialize(int *argc, char ***argv);

static void replay_file(const char *path)
{
	struct stat status;
	FILE *file = fopen(path, "re");
	if (!file || fstat(fileno(file), &status) < 0)
		err(EXIT_FAILURE, "opening %s", path);

	size_t size_bytes = status.st_size;
	uint8_t *data = malloc(size_bytes);
	if (!data || fread(data, 1, size_bytes, file) != size_bytes)
		err(EXIT_FAILURE, "reading %s", path);
	fclose(file);

	fprintf(stderr, "replaying %s\n", path);
	LLVMFuzzerTestOneInput(data, size_bytes);
	free(data);
}

int main(int argc, char **argv)
{
	if (argc != 2)
		errx(EXIT_FAILURE, "usage: %s PATTERN, such as 'corpus/NAME/*' or one file",
		     argv[0]);

	glob_t seeds;
	if (glob(argv[1], 0, NULL, &seeds) != 0)
		errx(EXIT_FAILURE, "no seed matches %s", argv[1]);

	if (LLVMFuzzerInitialize)
		LLVMFuzzerInitialize(&argc, &argv);
	LLVMFuzzerTestOneInput((const uint8_t *)"", 0);
	for (size_t i = 0; i < seeds.gl_pathc; i++)
		replay_file(seeds.gl_pathv[i]);
	globfree(&seeds);
	return EXIT_SUCCESS;
}
