/*
 * A trace.dat of version 6 or 7, as trace-cmd.dat.v6(5) and trace-cmd.dat.v7(5) describe them.
 * Opening reads all that describes the recording; the ring-buffer pages stay in the file until a
 * stream's are asked for.
 */
#pragma once

#include "client/import/dat_input.h"
#include "common/kernel/format.h"

#define DAT_NAME_BYTES 256
#define DAT_FORMATS_MAX 65536
#define DAT_STREAMS_MAX 16384
#define DAT_OPTIONS_MAX 65536
#define DAT_PAGE_MAX_BYTES (16 * MIB)

/* What one CPU wrote into one instance. */
struct dat_stream {
	char instance[DAT_NAME_BYTES]; /* empty for the top level */
	char clock[32]; /* empty if unknown */
	uint32_t cpu, page_bytes;
	uint64_t offset, size;
	bool is_packed;
	uint64_t n_overrun, n_dropped; /* by the kernel's statistics, where the file has them */
};

struct dat_file {
	int fd; /* borrowed */
	uint64_t size;
	enum dat_compression compression;
	uint32_t page_bytes, n_cpus;

	/*
	 * The kernel's files of these names, and "SYSTEM HOST RELEASE MACHINE". Any may be empty.
	 */
	struct buffer header_page, kallsyms, printk_formats, saved_cmdlines, uname;
	uint64_t header_page_offset;
	struct format **formats;
	size_t n_formats;
	size_t n_bad_formats;
	struct error first_bad_format;

	struct dat_stream *streams; /* those with data */
	size_t n_streams;

	/*
	 * A time is (raw * tsc_multiplier >> tsc_shift) + offset_ns; a multiplier of 0 is unused.
	 */
	uint32_t tsc_multiplier, tsc_shift;
	uint64_t offset_ns;
	uint64_t date_ns; /* added to a time, gives the wall clock's; 0 if unknown */
	bool is_synchronized_guest;
};

_must_check_ int dat_file_open(int fd, struct dat_file **ret, struct error *err);
void dat_file_free(struct dat_file *file);
DEFINE_CLEANUP(struct dat_file *, dat_file_free);

/* `offset` is that of the page, or of the compressed block that holds it. */
typedef int dat_page_handler(void *userdata, const uint8_t *page, uint64_t offset,
			     struct error *err);

/* Calls `handle` for each page in turn, until it fails. */
_must_check_ int dat_file_read_pages(const struct dat_file *file, const struct dat_stream *stream,
				     dat_page_handler *handle, void *userdata, struct error *err);
