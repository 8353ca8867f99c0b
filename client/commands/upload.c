/* tracectl upload: copies this host's logs and saved traces to a store, through rclone. */
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "client/base/command.h"
#include "client/upload/log_pieces.h"
#include "client/upload/saved_traces.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/quantity.h"

#define STATE_DIR "/var/lib/tracedd"
#define WORK_DIR "/var/lib/tracedd-upload"

static const struct kind {
	const char *name;
	batch_filler *fill;
	unsigned every_rounds; /* what is always there to send would make too many objects */
} kinds[] = {
	{ "stalls", log_pieces_fill, 1 },
	{ "usage", log_pieces_fill, 10 },
	{ "traces", saved_traces_fill, 1 },
};

struct rounds {
	struct upload upload;
	uint64_t n_done;
	bool is_behind[ARRAY_SIZE(kinds)];
};

/* A backlog of one kind holds up the others only until `end_ns`. False if anything failed. */
static bool run_round(struct rounds *rounds, uint64_t end_ns, bool is_last)
{
	bool is_sound = true;
	array_foreach(kind, kinds) {
		bool *is_behind = &rounds->is_behind[kind - kinds];
		if (!is_last && !*is_behind && rounds->n_done % kind->every_rounds)
			continue;
		struct error err;
		int r;
		do
			r = batch_send(&rounds->upload, kind->name, kind->fill, &err);
		while (r > 0 && clock_monotonic_ns() < end_ns);
		if (r < 0)
			log_error("%s", err.text);
		*is_behind = r != 0;
		is_sound &= r >= 0;
	}
	rounds->n_done++;
	return is_sound;
}

/* A host that is being taken away gets one more round. What that leaves, a restart sends. */
static void repeat(struct rounds *rounds, uint64_t every_ns)
{
	sigset_t ending;
	sigemptyset(&ending);
	sigaddset(&ending, SIGTERM);
	sigprocmask(SIG_BLOCK, &ending, NULL);
	for (bool is_ending = false; !is_ending;) {
		uint64_t end_ns = clock_monotonic_ns() + every_ns;
		run_round(rounds, end_ns, false);
		uint64_t left_ns = clock_minus(end_ns, clock_monotonic_ns());
		struct timespec left = { (time_t)(left_ns / NS_PER_S), (long)(left_ns % NS_PER_S) };
		is_ending = sigtimedwait(&ending, NULL, &left) == SIGTERM;
	}
	run_round(rounds, 0, true);
}

static int lock_work_dir(const char *path, struct error *err)
{
	_cleanup_close_ int fd = mkdir(path, 0700) < 0 && errno != EEXIST
					 ? -1
					 : open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0)
		return error_cure(err, error_set(err, -errno, "opening %s", path),
				  "name a folder that you may write to with --work-dir");
	if (flock(fd, LOCK_EX | LOCK_NB) < 0)
		return error_say(err, -EBUSY,
				 "another upload is using %s; stop it, or give another --work-dir",
				 path);
	return take_fd(fd);
}

static int run_upload(const struct invocation *call, struct error *err)
{
	const char *every = invocation_option(call, "every"), *destination = call->operands[0];
	uint64_t every_ns = 0;
	if (every && quantity_parse_time(every, &every_ns, err) < 0)
		return error_prefix(err, USAGE_ERROR, "--every");
	if (every && every_ns < NS_PER_S)
		return error_say(err, USAGE_ERROR, "--every must be at least 1s");
	/* rclone would take a remote without its colon for a folder. */
	if (!strpbrk(destination, ":/"))
		return error_say(err, USAGE_ERROR,
				 "write a remote of rclone as '%s:', and a folder as './%s'",
				 destination, destination);

	const char *state = invocation_option(call, "state-dir") ?: STATE_DIR;
	_cleanup_free_ char *state_dir = realpath(state, NULL);
	if (!state_dir || access(state_dir, R_OK | X_OK) < 0)
		return error_cure(
			err, error_set(err, -errno, "opening %s", state),
			"it is tracedd's state directory, for root and the group tracedd");
	const char *work = invocation_option(call, "work-dir") ?: WORK_DIR;
	_cleanup_close_ int lock = lock_work_dir(work, err);
	if (lock < 0)
		return lock;
	_cleanup_free_ char *work_dir = realpath(work, NULL);
	if (!work_dir)
		return error_set(err, -errno, "opening %s", work);

	struct rounds rounds = { { state_dir, work_dir, destination } };
	if (!every)
		return run_round(&rounds, UINT64_MAX, true) ? EXIT_OK : EXIT_FAILED;
	repeat(&rounds, every_ns);
	return EXIT_OK;
}

static const struct option_row upload_options[] = {
	{ "every", 0, "TIME", "Go on, and send what is new this often" },
	{ "state-dir", 0, "DIR", "The daemon's state directory; by default " STATE_DIR },
	{ "work-dir", 0, "DIR", "Where to note what was sent; by default " WORK_DIR },
	{ 0 },
};

const struct command command_upload = {
	.name = "upload",
	.operands = "DESTINATION",
	.help = "Copy this host's logs and saved traces to a store",
	.details = "DESTINATION is a remote of rclone, or a folder. Only what has not been sent\n"
		   "there yet is copied. tracedd-upload.service runs the first of these:\n\n"
		   "  tracectl upload --every 1min traces:\n"
		   "  tracectl upload --work-dir ~/sent /mnt/fleet\n",
	.min_operands = 1,
	.max_operands = 1,
	.options = { upload_options },
	.run = run_upload,
};
