#include "common/trace/file_kind.h"

#include <fnmatch.h>
#include <unistd.h>

#include "common/base/text.h"

#define HEAD_BYTES 2048
#define RECORD_AGAIN "record with `tracectl record`"

static const struct {
	const char *magic, *advice;
	size_t offset;
} binary_files[] = {
	{ "\x17\x08\x44tracing",
	  "it is a trace.dat of trace-cmd; convert it with `tracectl import`" },
	{ "PERFILE2", "it is a perf.data; read it with `perf report`" },
	{ "\x1f\x8b", "it is compressed with gzip; unpack it with gunzip first" },
	{ "\x28\xb5\x2f\xfd", "it is compressed with zstd; unpack it with unzstd first" },
	{ "\xfd\x37zXZ", "it is compressed with xz; unpack it with unxz first" },
	{ "BZh", "it is compressed with bzip2; unpack it with bunzip2 first" },
	{ "\x04\x22\x4d\x18", "it is compressed with lz4; unpack it with unlz4 first" },
	{ "PK\x03\x04", "it is a ZIP archive; unpack it first" },
	{ "ustar", "it is a tar archive; unpack it with `tar -xf` first", 257 },
	{ "\xc1\x1f\xfc\xc1", "it is a CTF stream; read its directory with babeltrace2" },
	{ "\x57\x1d\xd1\x75", "it is CTF metadata; read its directory with babeltrace2" },
	{ "\x7f\x45LF", "it is a program or a core dump, not a trace; to trace a program, run "
			"`tracectl record --only -- PROGRAM`" },
	{ "\xd4\xc3\xb2\xa1", "it is a capture of packets; read it with `tcpdump -r`" },
	{ "\n\r\r\n", "it is a capture of packets; read it with `tcpdump -r`" },
	{ "FLR", "it is a recording of Java Flight Recorder; read it with `jfr print`" },
	{ "LPKSHHRH", "it is a journal of systemd; read it with `journalctl --file`" },
};

#define KERNEL_TEXT \
	"it is the kernel's text trace, which lacks the events' formats and raw values; open it " \
	"in Perfetto, or save the kernel's buffer with `trace-cmd extract` and import that, " \
	"or " RECORD_AGAIN
#define JSON_TEXT \
	"it is JSON, not a trace with kernel events; if it is in Chrome's trace format, open it " \
	"in Perfetto"

/* The first pattern that matches the start of the text holds. */
static const struct {
	const char *pattern, *advice;
} text_files[] = {
	{ "/\\* CTF *", "it is CTF metadata; read its directory with babeltrace2" },
	{ "<*", "it is an HTML or SVG page, not a trace; open it in a browser" },
	{ "{*", JSON_TEXT },
	{ "\\[[{\n]*", JSON_TEXT },
	{ "*# tracer: *", KERNEL_TEXT },
	{ "*cpus=[0-9]*\\[[0-9][0-9][0-9]\\]*",
	  "it is the text that `trace-cmd report` prints; give the trace.dat itself to "
	  "`tracectl import`" },
	{ "*-[0-9]* \\[[0-9][0-9][0-9]\\] *[0-9].[0-9]*: *", KERNEL_TEXT },
	{ "*", "it is text, not a trace; name the file that the text was printed from, "
	       "or " RECORD_AGAIN },
};

static bool is_text(const char *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		if ((uint8_t)bytes[i] < ' ' && (!bytes[i] || !strchr("\t\n\r\x1b", bytes[i])))
			return false;
	return text_utf8_length(bytes + 1, size - 1) > 0;
}

const char *file_kind_advice(int fd)
{
	char head[HEAD_BYTES + 1] = "";
	ssize_t size = pread(fd, head, HEAD_BYTES, 0);
	if (size <= 0)
		return size == 0 ? "the file is empty" : NULL;

	array_foreach(kind, binary_files)
		if (text_after(head + kind->offset, kind->magic))
			return kind->advice;
	if (is_text(head, (size_t)size))
		array_foreach(kind, text_files)
			if (fnmatch(kind->pattern, head, 0) == 0)
				return kind->advice;
	return NULL;
}
