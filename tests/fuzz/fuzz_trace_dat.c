#include <sys/mman.h>

#include "client/import/import.h"
#include "common/base/file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_close_ int dat_fd = memfd_create("trace.dat", MFD_CLOEXEC);
	_cleanup_close_ int trace_fd = memfd_create("trace", MFD_CLOEXEC);
	if (dat_fd < 0 || trace_fd < 0 || fd_write_all(dat_fd, data, size) < 0)
		abort();

	struct error err;
	struct trace_totals totals;
	_cleanup_(import_freep) struct import *import = NULL;
	if (import_new(dat_fd, NULL, &import, &err) < 0)
		return 0;

	/* The survey is there to find whatever could stop the writing. */
	if (import_write(import, trace_fd, TRACEDD__COMPRESSION__COMPRESSION_NONE, &totals, &err) <
	    0) {
		fprintf(stderr, "%s\n", err.text);
		abort();
	}
	return 0;
}
