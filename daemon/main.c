#include <getopt.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/control/frame.h"
#include "daemon/config/config.h"
#include "daemon/core/container.h"
#include "daemon/jobs/jobs.h"
#include "daemon/metrics/listener.h"
#include "daemon/run.h"

#define STATE_DIR "/var/lib/tracedd"
#define EXIT_USAGE 2

static const char usage[] =
	"Usage: tracedd [OPTION...]\n"
	"Records the kernel's events for tracectl.\n\n"
	"  --socket PATH     Listen here (" CONTROL_SOCKET_PATH ")\n"
	"  --config FILE     Read this, and sessions.d beside it (" CONFIG_PATH ")\n"
	"  --state-dir DIR   Save traces here (" STATE_DIR ")\n"
	"  --check-config    Check the configuration and exit\n"
	"  --private FD      Serve only this connected socket, as tracectl does it\n"
	"  --version, --help\n\n"
	"Without systemd, as in a container:\n"
	"  --metrics [IP]:PORT  Serve /metrics, /healthz and /readyz here\n"
	"  --ring-dir DIR       Keep the rings on this tmpfs, to save them after a crash\n"
	"  --host-cgroups       Leave the container's cgroup namespace for the host's\n"
	"  --host-root DIR      Read the names of containers from the files below this\n"
	"  --host-name NAME     Call the host this in traces and in the stall log\n";

static const struct option options[] = {
	{ "socket", required_argument, NULL, 's' },
	{ "config", required_argument, NULL, 'c' },
	{ "state-dir", required_argument, NULL, 'd' },
	{ "host-root", required_argument, NULL, 'H' },
	{ "check-config", no_argument, NULL, 'k' },
	{ "private", required_argument, NULL, 'p' },
	{ "metrics", required_argument, NULL, 'm' },
	{ "ring-dir", required_argument, NULL, 'r' },
	{ "host-cgroups", no_argument, NULL, 'g' },
	{ "host-name", required_argument, NULL, 'n' },
	{ "version", no_argument, NULL, 'V' },
	{ "help", no_argument, NULL, 'h' },
	{ 0 },
};

/* What a service manager would have set up. */
struct surroundings {
	const char *metrics_address, *host_name;
	bool joins_host_cgroups;
};

static int set_up(const struct surroundings *wanted, struct daemon *daemon, struct error *err)
{
	int r = wanted->joins_host_cgroups ? container_join_host_cgroups(err) : 0;
	if (r >= 0 && wanted->host_name)
		r = container_take_host_name(wanted->host_name, err);
	if (r >= 0 && wanted->metrics_address)
		r = daemon->metrics_fd = listener_open(wanted->metrics_address, err);
	return MIN(r, 0);
}

static int check_config(const char *path)
{
	struct error err;
	_cleanup_(config_freep) struct config *config = NULL;
	if (config_load(path, &config, &err) < 0) {
		log_error("%s", err.text);
		return EXIT_FAILURE;
	}
	return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
	/* Static, since an output's thread that the kernel holds in a write may outlive main(). */
	static struct daemon daemon = {
		.config_path = CONFIG_PATH,
		.socket_path = CONTROL_SOCKET_PATH,
		.state_dir = STATE_DIR,
		.metrics_fd = -1,
	};
	struct surroundings surroundings = { 0 };
	bool only_check = false, well_formed = true;
	uint64_t private_fd = 0;

	log_init("tracedd");
	clock_read_offsets(0, &clock_own_offsets);
	for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) >= 0;) {
		switch (option) {
		case 's':
			daemon.socket_path = optarg;
			break;
		case 'c':
			daemon.config_path = optarg;
			break;
		case 'd':
			daemon.state_dir = optarg;
			break;
		case 'r':
			daemon.ring_dir = optarg;
			break;
		case 'm':
			surroundings.metrics_address = optarg;
			break;
		case 'g':
			surroundings.joins_host_cgroups = true;
			break;
		case 'n':
			surroundings.host_name = optarg;
			break;
		case 'H':
			daemon.host_root = optarg;
			break;
		case 'k':
			only_check = true;
			break;
		case 'p':
			daemon.is_private = true;
			well_formed &= text_to_uint(optarg, INT32_MAX, &private_fd);
			break;
		case 'V':
		case 'h':
			fputs(option == 'h' ? usage : "tracedd " TRACEDD_VERSION "\n", stdout);
			return EXIT_SUCCESS;
		default:
			well_formed = false;
		}
	}
	if (!well_formed || optind < argc) {
		log_error("wrong usage; see `tracedd --help`");
		return EXIT_USAGE;
	}

	if (only_check)
		return check_config(daemon.config_path);
	if (daemon.is_private) {
		/* These would be meant for tracectl's own service. */
		unsetenv("NOTIFY_SOCKET");
		unsetenv("LISTEN_FDS");
		daemon.config_path = NULL;
		log_hide_below(LOG_WARNING);
	}

	struct error err;
	int r = set_up(&surroundings, &daemon, &err);
	if (r < 0) {
		log_error("%s", err.text);
		return r == -EINVAL ? EXIT_USAGE : EXIT_FAILURE;
	}
	int status = daemon_run(&daemon, (int)private_fd);
	/* Exit handlers would free what such jobs use, or report it as leaked. */
	if (jobs_were_abandoned())
		_exit(status);
	return status;
}
