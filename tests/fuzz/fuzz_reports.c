/*
 * Reads the input as a trace file, through the model, every report, the page and `why`. Checksums
 * would stop most mutations, so the bodies of its chunks are first sealed anew as they stand.
 */
#include <fcntl.h>
#include <sys/mman.h>

#include "client/commands/command_line.h"
#include "common/trace/trace_layout.h"
#include "common/trace/trace_writer.h"

extern const struct command command_report, command_why;

static int reseal(struct reader input, int fd)
{
	_cleanup_message_ Tracedd__Header *header = NULL;
	_cleanup_(trace_writer_freep) struct trace_writer *writer = NULL;
	int r = trace_get_header(&input, &header, NULL);
	if (r >= 0)
		r = trace_writer_new(fd, header, &writer, NULL);

	while (r >= 0 && reader_left(&input) > 0) {
		struct chunk_info info;
		struct reader packet;
		size_t size;
		if (chunk_parse(input.at, reader_left(&input), &info, &size, NULL) < 0) {
			reader_u8(&input);
			continue;
		}
		struct reader chunk = reader_slice(&input, size);
		if (packet_next(&chunk, &packet))
			r = trace_writer_add_plain(writer, &info, chunk, NULL);
	}
	/* Half of all inputs end as a file that was cut short does. */
	if (r < 0 || reader_offset(&input) % 2)
		return r < 0 ? r : trace_writer_flush(writer, NULL);
	return trace_writer_finish(writer, &(Tracedd__Closing)TRACEDD__CLOSING__INIT, NULL);
}

static void run(char **argv)
{
	static const struct command *const commands[] = { &command_report, &command_why, NULL };
	_cleanup_(invocation_deinit) struct invocation call = { 0 };
	struct error err = { 0 };
	int argc = 0;
	while (argv[argc])
		argc++;
	if (invocation_parse(&call, commands, argc, argv, &err) < 0)
		abort();
	/* Whatever opens is read to the end: damage is a gap, never a failure. */
	if (call.command->run(&call, &err) == -EBADMSG)
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static char *const reports[] = { "sched",    "profile", "offcpu", "irq",
					 "syscalls", "io",	"memory", "spans" };
	static char *const groups[] = { "thread", "process", "unit", "container", "pod" };
	_cleanup_close_ int fd = memfd_create("trace", MFD_CLOEXEC);
	_cleanup_close_ int shown = dup(STDOUT_FILENO),
			    hidden = open("/dev/null", O_WRONLY | O_CLOEXEC);
	if (reseal(reader_over(data, size), fd) < 0 || dup2(hidden, STDOUT_FILENO) < 0)
		return 0;

	char path[64];
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	for (size_t i = 0; i < ARRAY_SIZE(reports); i++)
		run((char *[]){ "", "report", reports[i], path, "-j", "1", "--by",
				groups[(size + i) % ARRAY_SIZE(groups)],
				size / 2 % 2 ? "--json" : NULL, NULL });
	run((char *[]){ "", "report", path, "-j", "1", "--html", "-", NULL });
	run((char *[]){ "", "report", "evidence", path, "-j", "1", size % 2 ? "--json" : NULL,
			NULL });
	run((char *[]){ "", "why", path, "-j", "1", NULL });
	dup2(shown, STDOUT_FILENO);
	return 0;
}
