#include "client/commands/remote.h"

#include <poll.h>
#include <signal.h>
#include <sys/wait.h>

#include "client/commands/interrupts.h"
#include "client/commands/live_line.h"
#include "client/commands/saved_trace.h"
#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/quantity.h"
#include "common/base/text.h"
#include "common/control/session_options.h"

#define SSH_FAILED 255
#define SSH_NOT_FOUND 254 /* ours, from the child */
#define REDRAW_MS 500

/* A trace on its way here. Closing ssh's stdin is what tells the far end to finish. */
struct transfer {
	const struct invocation *call;
	struct output_file file;
	struct interrupts interrupts;
	struct live_line line;
	pid_t ssh_pid;
	int to_ssh, from_ssh;
	uint64_t start_ns, n_bytes;
};

static void transfer_deinit(struct transfer *transfer)
{
	closep(&transfer->to_ssh);
	closep(&transfer->from_ssh);
	if (transfer->ssh_pid > 0) {
		kill(transfer->ssh_pid, SIGKILL);
		TEMP_FAILURE_RETRY(waitpid(transfer->ssh_pid, NULL, 0));
	}
	interrupts_deinit(&transfer->interrupts);
	output_file_deinit(&transfer->file);
}

static void put_word(struct buffer *out, const char *word)
{
	buffer_put_text(out, " ");
	shell_put_word(out, word);
}

/* ssh hands one string to the far user's shell, so each word is quoted. */
static void put_command(struct buffer *out, const struct invocation *call, bool saves)
{
	buffer_printf(out, "tracectl %s%s", call->command->name, saves ? " --relay -o -" : "");
	for (size_t i = 0; i < call->n_options; i++) {
		const struct given_option *given = &call->options[i];
		if (text_equal(given->row->name, "host") || text_equal(given->row->name, "output"))
			continue;
		buffer_printf(out, " --%s%s", given->row->name, given->row->value ? "=" : "");
		if (given->row->value)
			shell_put_word(out, given->value);
	}

	if (call->n_operands > 0 || call->program)
		put_word(out, "--");
	for (size_t i = 0; i < call->n_operands; i++)
		put_word(out, call->operands[i]);
	for (char **word = call->program; word && *word; word++)
		put_word(out, *word);
}

/*
 * ssh must outlive Ctrl-C, yet stay in our process group to ask for a password. Ignoring is not
 * enough: as the client of a shared connection it installs handlers regardless.
 */
static void deafen(void)
{
	static const int numbers[] = { SIGINT, SIGTERM, SIGHUP };
	sigset_t set;
	sigemptyset(&set);
	array_foreach(number, numbers) {
		sigaddset(&set, *number);
		signal(*number, SIG_IGN);
	}
	sigprocmask(SIG_BLOCK, &set, NULL);
}

/* With `output` at -1, ssh shares our stdout and our fate on Ctrl-C. */
static pid_t spawn_ssh(const struct invocation *call, int input, int output, struct error *err)
{
	if (!*call->host || *call->host == '-')
		return error_say(err, USAGE_ERROR, "'%s' is not a host", call->host);

	_cleanup_buffer_ struct buffer command = { 0 };
	put_command(&command, call, output >= 0);
	/* A deaf ssh may use a shared connection, but must not stay behind as its master. */
	const char *flags = output >= 0 ? "-ToControlMaster=no" : "-T";
	const char *argv[] = { "ssh", flags, "--", call->host, buffer_text(&command), NULL };
	if (command.failed)
		return error_no_memory(err);

	signal(SIGCHLD, SIG_DFL);
	pid_t pid = fork();
	if (pid != 0)
		return pid < 0 ? error_set(err, -errno, "forking for ssh") : pid;

	dup2(input, STDIN_FILENO);
	if (output >= 0) {
		dup2(output, STDOUT_FILENO);
		deafen();
	}
	execvp(argv[0], (char *const *)argv);
	_exit(SSH_NOT_FOUND);
}

static int wait_for_ssh(pid_t pid, const char *host, struct error *err)
{
	int status = 0;
	if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
		return error_set(err, -errno, "waiting for ssh");
	if (!WIFEXITED(status) || WEXITSTATUS(status) == SSH_FAILED)
		return error_say(err, -EHOSTUNREACH, "the ssh connection to %s failed", host);
	if (WEXITSTATUS(status) == SSH_NOT_FOUND)
		return error_say(err, -ENOENT, "--host needs ssh, which could not be run");
	return WEXITSTATUS(status);
}

static int explain_status(const struct invocation *call, int status, struct error *err)
{
	if (status == 127 && !call->program)
		return error_say(err, -ENOENT, "tracectl is not installed on %s", call->host);
	return status;
}

int remote_run(const struct invocation *call, struct error *err)
{
	_cleanup_close_ int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
	pid_t pid = spawn_ssh(call, nothing, -1, err);
	return pid < 0 ? pid : explain_status(call, wait_for_ssh(pid, call->host, err), err);
}

static int connect_pipes(struct transfer *transfer, struct error *err)
{
	int input[2], output[2];
	if (pipe2(input, O_CLOEXEC) < 0)
		return error_set(err, -errno, "making a pipe");
	_cleanup_close_ int its_input = input[0];
	transfer->to_ssh = input[1];

	if (pipe2(output, O_CLOEXEC) < 0)
		return error_set(err, -errno, "making a pipe");
	_cleanup_close_ int its_output = output[1];
	transfer->from_ssh = output[0];

	transfer->ssh_pid = spawn_ssh(transfer->call, its_input, its_output, err);
	return transfer->ssh_pid < 0 ? transfer->ssh_pid : 0;
}

static int take_bytes(struct transfer *transfer, struct error *err)
{
	uint8_t bytes[64 * KIB];
	ssize_t n = TEMP_FAILURE_RETRY(read(transfer->from_ssh, bytes, sizeof(bytes)));
	if (n < 0)
		return error_set(err, -errno, "reading from ssh");
	if (n == 0) {
		closep(&transfer->from_ssh);
		return 0;
	}

	/* Such as a greeting from a shell's start-up file. A trace opens with a packet's key. */
	if (transfer->n_bytes == 0 && bytes[0] != '\n')
		return error_say(err, -EBADMSG,
				 "%s sent something else than a trace; "
				 "make its login shell quiet for commands",
				 transfer->call->host);
	if (transfer->n_bytes == 0)
		transfer->start_ns = clock_boot_ns();
	transfer->n_bytes += (uint64_t)n;

	int r = fd_write_all(transfer->file.fd, bytes, (size_t)n);
	if (r < 0)
		return error_say(err, -EIO, "writing the trace: %s", strerror(-r));
	return 0;
}

static int take_interrupt(struct transfer *transfer, bool records, struct error *err)
{
	struct interrupt interrupt = interrupts_read(&transfer->interrupts);
	if (!interrupt.signal_number)
		return 0;
	if (interrupt.insists || !records || transfer->n_bytes == 0)
		return error_say(err, -EINTR, "interrupted");
	closep(&transfer->to_ssh);
	return 0;
}

static int copy_trace(struct transfer *transfer, bool records, struct error *err)
{
	int r = 0;
	while (r >= 0 && transfer->from_ssh >= 0) {
		struct pollfd watched[] = {
			{ .fd = transfer->interrupts.fd, .events = POLLIN },
			{ .fd = transfer->from_ssh, .events = POLLIN },
		};
		if (TEMP_FAILURE_RETRY(poll(watched, ARRAY_SIZE(watched), REDRAW_MS)) < 0)
			r = error_set(err, -errno, "waiting for ssh");
		else if (watched[0].revents)
			r = take_interrupt(transfer, records, err);
		else if (watched[1].revents)
			r = take_bytes(transfer, err);

		if (transfer->n_bytes > 0)
			live_line_show(&transfer->line, "%.1f s  %s from %s",
				       (double)(clock_boot_ns() - transfer->start_ns) / NS_PER_S,
				       format_size(transfer->n_bytes).text, transfer->call->host);
	}
	live_line_clear(&transfer->line);
	return r;
}

/* Returns the far end's exit status. */
static int receive(struct transfer *transfer, bool records, struct error *err)
{
	int r = connect_pipes(transfer, err);
	if (r >= 0)
		r = interrupts_init(&transfer->interrupts, err);
	if (r >= 0)
		r = copy_trace(transfer, records, err);
	if (r < 0)
		return r;

	pid_t pid = transfer->ssh_pid;
	transfer->ssh_pid = 0;
	return wait_for_ssh(pid, transfer->call->host, err);
}

int remote_save(const struct invocation *call, struct error *err)
{
	_cleanup_(transfer_deinit) struct transfer transfer = {
		.call = call,
		.file.fd = -1,
		.interrupts.fd = -1,
		.line = live_line_new(true),
		.to_ssh = -1,
		.from_ssh = -1,
	};
	int r = saved_trace_open(&transfer.file, call, err);
	if (r < 0)
		return r;

	bool records = text_equal(call->command->name, "record");
	int status = receive(&transfer, records, err);
	if (transfer.n_bytes == 0 || (status != EXIT_OK && !records))
		return explain_status(call, status, err);

	/* A recording cannot be made again, so even a part of one is kept. */
	r = output_file_publish(&transfer.file, status < 0 ? NULL : err);
	if (status < 0) {
		saved_trace_mention_part(&transfer.file, err);
		return status;
	}
	if (r >= 0)
		r = saved_trace_sum_up_copy(call, &transfer.file, transfer.n_bytes, err);
	return r < 0 ? r : status;
}
