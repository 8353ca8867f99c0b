/* Finds and reads the files. keys.c gives their lines a meaning. */
#include "daemon/config/config.h"

#include <inttypes.h>
#include <limits.h>
#include <strings.h>
#include <sys/stat.h>

#include "common/base/file.h"
#include "common/base/text.h"
#include "common/base/wire.h"
#include "daemon/config/keys.h"

#define FILE_MAX_BYTES (256 * KIB)
#define SUFFIX ".conf"

void config_free(struct config *config)
{
	if (!config)
		return;

	config_reset_daemon_keys(config);
	for (size_t i = 0; i < config->n_sessions; i++)
		message_free(config->sessions[i]);
	free(config->sessions);
	free(config);
}

static int read_config_file(const char *path, struct buffer *out, struct error *err)
{
	struct stat status;
	if (stat(path, &status) == 0 && S_ISFIFO(status.st_mode))
		return error_say(err, -EINVAL, "%s is a pipe, not a file", path);
	return file_read(AT_FDCWD, path, FILE_MAX_BYTES, out, err);
}

/* Passes over what editors and package managers leave: .#a.conf, #a.conf#, a.conf~, a.conf.old. */
static int is_session_file(const struct dirent *entry)
{
	const char *name = entry->d_name;
	size_t length = strlen(name);
	return length > strlen(SUFFIX) && !strchr(".#~", *name) && entry->d_type != DT_DIR &&
	       strcasecmp(name + length - strlen(SUFFIX), SUFFIX) == 0;
}

static int load_session(struct config *config, const char *folder, const char *file_name,
			struct error *err)
{
	char path[PATH_MAX], name[NAME_MAX + 1];
	snprintf(path, sizeof(path), "%s/%s", folder, file_name);
	text_copy(name, strlen(file_name) - strlen(SUFFIX) + 1, file_name);

	_cleanup_buffer_ struct buffer bytes = { 0 };
	_cleanup_message_ Tracedd__SessionSpec *spec = NULL;
	int r = read_config_file(path, &bytes, err);
	if (r >= 0)
		r = config_parse_session(name, path, bytes.data, bytes.size, &spec, err);
	if (r < 0 || !spec)
		return r;

	for (size_t i = 0; i < config->n_sessions; i++)
		if (text_equal(config->sessions[i]->name, name))
			return error_say(err, -EEXIST, "%s: another file defines the session '%s'",
					 path, name);
	if (config->n_sessions >= config->max_sessions)
		return error_say(err, -E2BIG,
				 "%s: there are more sessions than MaxSessions=%" PRIu64 " allows",
				 path, config->max_sessions);
	config->sessions[config->n_sessions++] = take_ptr(spec);
	return 0;
}

static int compare_sessions(const void *a, const void *b)
{
	return strcmp((*(Tracedd__SessionSpec *const *)a)->name,
		      (*(Tracedd__SessionSpec *const *)b)->name);
}

static int load_sessions(struct config *config, const char *config_path, struct error *err)
{
	const char *slash = strrchr(config_path, '/');
	char folder[PATH_MAX];
	snprintf(folder, sizeof(folder), "%.*ssessions.d",
		 slash ? (int)(slash + 1 - config_path) : 0, config_path);

	_cleanup_free_ struct dirent **entries = NULL;
	int n = scandir(folder, &entries, is_session_file, alphasort);
	if (n < 0)
		return errno == ENOENT ? 0 : error_set(err, -errno, "listing %s", folder);

	config->sessions = calloc((size_t)n + 1, sizeof(*config->sessions));
	int r = config->sessions ? 0 : error_no_memory(err);
	for (int i = 0; i < n; i++) {
		if (r >= 0)
			r = load_session(config, folder, entries[i]->d_name, err);
		free(entries[i]);
	}
	if (r >= 0)
		qsort(config->sessions, config->n_sessions, sizeof(*config->sessions),
		      compare_sessions);
	return r;
}

int config_load(const char *path, struct config **ret, struct error *err)
{
	_cleanup_(config_freep) struct config *config = calloc(1, sizeof(*config));
	if (!config)
		return error_no_memory(err);
	config_reset_daemon_keys(config);

	if (path) {
		_cleanup_buffer_ struct buffer bytes = { 0 };
		int r = read_config_file(path, &bytes, err);
		if (r >= 0)
			r = config_parse_daemon(config, path, bytes.data, bytes.size, err);
		else if (r == -ENOENT && text_equal(path, CONFIG_PATH))
			r = 0;
		if (r >= 0)
			r = load_sessions(config, path, err);
		if (r < 0)
			return r;
	}

	*ret = take_ptr(config);
	return 0;
}
