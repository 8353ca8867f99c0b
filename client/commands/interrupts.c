#include "client/commands/interrupts.h"

#include <signal.h>
#include <sys/signalfd.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"

/* timeout(1), sudo and a bouncing key all deliver one wish as several signals. */
#define SAME_WISH_NS NS_PER_S

int interrupts_init(struct interrupts *interrupts, struct error *err)
{
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, SIGINT);
	sigaddset(&set, SIGTERM);
	sigaddset(&set, SIGCHLD);

	struct sigaction hangup;
	if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* nohup */
		sigaddset(&set, SIGHUP);

	*interrupts = (struct interrupts){ .fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK) };
	if (interrupts->fd < 0 || sigprocmask(SIG_BLOCK, &set, NULL) < 0)
		return error_set(err, -errno, "watching for signals");
	return 0;
}

void interrupts_deinit(struct interrupts *interrupts)
{
	closep(&interrupts->fd);
}

struct interrupt interrupts_read(struct interrupts *interrupts)
{
	struct signalfd_siginfo info;
	if (read(interrupts->fd, &info, sizeof(info)) != sizeof(info) || info.ssi_signo == SIGCHLD)
		return (struct interrupt){ 0 };

	uint64_t now_ns = clock_boot_ns();
	bool is_first = interrupts->first_ns == 0;
	if (is_first)
		interrupts->first_ns = now_ns;
	else if (now_ns - interrupts->first_ns < SAME_WISH_NS)
		return (struct interrupt){ 0 };

	return (struct interrupt){
		.signal_number = (int)info.ssi_signo,
		.from_terminal = info.ssi_code == SI_KERNEL && info.ssi_signo == SIGINT,
		.insists = !is_first,
	};
}
