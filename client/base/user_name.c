#include "client/base/user_name.h"

#include <pthread.h>
#include <pwd.h>
#include <stdbool.h>
#include <time.h>

#define PATIENCE_S 1

/* Static, since a lookup that hangs outlives its caller. */
static uid_t wanted_uid;
static bool is_hung;

static void *look_up(void *unused)
{
	const struct passwd *user = getpwuid(wanted_uid);
	return user ? user->pw_name : NULL;
}

const char *user_name(uid_t uid)
{
	if (is_hung)
		return NULL;
	pthread_t thread;
	wanted_uid = uid;
	if (pthread_create(&thread, NULL, look_up, NULL) != 0)
		return NULL;

	void *name = NULL;
	struct timespec deadline;
	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += PATIENCE_S;
	is_hung = pthread_timedjoin_np(thread, &name, &deadline) != 0;
	if (is_hung)
		pthread_detach(thread);
	return name;
}
