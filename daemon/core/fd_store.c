#include "daemon/core/fd_store.h"

#include <systemd/sd-daemon.h>

#include "common/base/text.h"

struct fd_store {
	char **names; /* of the descriptors from SD_LISTEN_FDS_START on; NULL once taken */
	int n_fds;
};

int fd_store_new(struct fd_store **ret, struct error *err)
{
	_cleanup_free_ struct fd_store *store = calloc(1, sizeof(*store));
	if (!store)
		return error_no_memory(err);

	store->n_fds = sd_listen_fds_with_names(true, &store->names);
	if (store->n_fds < 0)
		return error_set(err, store->n_fds, "taking the descriptors that systemd passed");
	*ret = take_ptr(store);
	return 0;
}

void fd_store_free(struct fd_store *store)
{
	if (!store)
		return;
	for (int i = 0; i < store->n_fds; i++) {
		if (store->names[i])
			close(SD_LISTEN_FDS_START + i);
		free(store->names[i]);
	}
	free(store->names);
	free(store);
}

int fd_store_take(struct fd_store *store, const char *name)
{
	for (int i = 0; i < store->n_fds; i++) {
		if (store->names[i] && text_equal(store->names[i], name)) {
			free(take_ptr(store->names[i]));
			return SD_LISTEN_FDS_START + i;
		}
	}
	return -1;
}

int fd_store_peek(const struct fd_store *store, const char *prefix)
{
	for (int i = 0; i < store->n_fds; i++)
		if (store->names[i] && text_after(store->names[i], prefix))
			return SD_LISTEN_FDS_START + i;
	return -1;
}

const char *fd_store_find(const struct fd_store *store, const char *prefix)
{
	int fd = fd_store_peek(store, prefix);
	return fd < 0 ? NULL : store->names[fd - SD_LISTEN_FDS_START];
}

bool fd_store_exists(void)
{
	return getenv("NOTIFY_SOCKET") != NULL;
}

void fd_store_keep(const char *name, int fd)
{
	char message[128];
	snprintf(message, sizeof(message), "FDSTORE=1\nFDPOLL=0\nFDNAME=%s", name);
	sd_pid_notify_with_fds(0, false, message, &fd, 1);
}

void fd_store_forget(const char *name)
{
	sd_notifyf(false, "FDSTOREREMOVE=1\nFDNAME=%s", name);
}
