/* A jitdump file, which any user may write. The seeds are of pid 1. */
#include <sys/mman.h>

#include "client/symbols/jit_names.h"
#include "common/base/file.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	_cleanup_close_ int fd = memfd_create("dump", MFD_CLOEXEC);
	if (fd < 0 || fd_write_all(fd, bytes, size) < 0)
		abort();
	_cleanup_(jit_dump_deinit) struct jit_dump dump = { 0 };
	if (jit_dump_read(&dump, fd, &(struct jit_process){ .pid = 1, .own_pid = 1 }))
		return 0;

	/* The file's own words are the likeliest addresses and times. */
	for (struct reader words = reader_over(bytes, MIN(size, 512)); reader_left(&words) >= 8;) {
		uint64_t address = reader_u64(&words);
		for (uint64_t ts_ns = 0, n = 0; ts_ns < UINT64_MAX && n < 16; n++) {
			struct timed_name found;
			jit_dump_find(&dump, address, ts_ns, &found);
			assert(time_range_has(found.valid, ts_ns));
			_cleanup_buffer_ struct buffer censored = { 0 };
			jit_name_put_censored(found.name ?: "", &censored);
			assert(censored.size <= strlen(found.name ?: ""));
			ts_ns = found.valid.to_ns;
		}
	}
	return 0;
}
