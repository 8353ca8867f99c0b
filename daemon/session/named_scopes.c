#include "daemon/session/named_scopes.h"

#include "common/base/near_names.h"
#include "common/base/text.h"
#include "common/control/cgroup_scope.h"
#include "common/control/rule.h"

struct search {
	struct named_scopes found;
	char scope[RULE_TEXT_BYTES];
	struct near_names near;
	bool has_match, is_cut;
};

void named_scopes_init(struct named_scopes *scopes, const struct source_context *context,
		       size_t max_paths)
{
	*scopes = (struct named_scopes){ context, .max_paths = max_paths };
}

void named_scopes_deinit(struct named_scopes *scopes)
{
	while (scopes->n_paths > 0)
		free(scopes->paths[--scopes->n_paths]);
}

static void add_path(struct search *search, const char *path)
{
	struct named_scopes *found = &search->found;
	for (size_t i = found->n_paths; i-- > 0;) {
		if (cgroup_scope_covers(found->paths[i], path))
			return;
		if (cgroup_scope_covers(path, found->paths[i])) {
			free(found->paths[i]);
			found->paths[i] = found->paths[--found->n_paths];
		}
	}
	char *copy = found->n_paths < found->max_paths ? strdup(path) : NULL;
	if (copy)
		found->paths[found->n_paths++] = copy;
	search->is_cut |= !copy;
}

static void see_cgroup(const struct container_cgroup *cgroup, void *userdata)
{
	struct search *search = userdata;
	char label[CGROUP_LABEL_BYTES];
	if (cgroup_scope_has(search->scope, cgroup->path, &cgroup->names)) {
		search->has_match = true;
		add_path(search, cgroup->path);
	} else if (!search->found.has_looked) {
		bool is_pod = text_after(search->scope, SCOPE_POD);
		near_names_offer(&search->near,
				 is_pod ? cgroup_names_pod(&cgroup->names, label)
					: cgroup_names_container(&cgroup->names, label));
	}
}

static void find(struct search *search, const char *kind, char *const *names, size_t n_names)
{
	const struct source_context *context = search->found.context;
	for (size_t i = 0; i < n_names; i++) {
		if (cgroup_scope_clean_name(kind, names[i], search->scope, RULE_TEXT_BYTES, NULL) <
		    0)
			continue;
		search->has_match = false;
		search->near = (struct near_names){ search->scope + strlen(kind) };
		containers_visit(containers_of(context->daemon), see_cgroup, search);
		if (search->has_match || search->found.has_looked || context->adopted)
			continue;
		_cleanup_buffer_ struct buffer hint = { 0 };
		near_names_put(&search->near, &hint);
		source_note(context,
			    "There was no %.*s %s when recording began; it is recorded once it "
			    "starts.%s",
			    (int)strlen(kind) - 1, kind, names[i], buffer_text(&hint));
	}
}

static int compare_paths(const void *left, const void *right)
{
	return strcmp(*(char *const *)left, *(char *const *)right);
}

bool named_scopes_are_stale(struct named_scopes *scopes)
{
	const Tracedd__SessionSpec *spec = scopes->context->spec;
	const struct containers *containers = containers_of(scopes->context->daemon);
	if (spec->n_containers + spec->n_pods == 0 || !containers_are_ready(containers) ||
	    scopes->n_changes_seen == containers_count_changes(containers))
		return scopes->is_new;

	struct search search = { .found = *scopes };
	struct named_scopes *found = &search.found;
	found->n_paths = 0;
	find(&search, SCOPE_POD, spec->pods, spec->n_pods);
	find(&search, SCOPE_CONTAINER, spec->containers, spec->n_containers);
	if (search.is_cut)
		source_note(scopes->context,
			    "More than %zu containers and pods match: the others are not recorded.",
			    scopes->max_paths);

	qsort(found->paths, found->n_paths, sizeof(*found->paths), compare_paths);
	found->is_new |= found->n_paths != scopes->n_paths;
	for (size_t i = 0; i < found->n_paths && !found->is_new; i++)
		found->is_new = !text_equal(found->paths[i], scopes->paths[i]);
	found->has_looked = true;
	found->n_changes_seen = containers_count_changes(containers);
	named_scopes_deinit(scopes);
	*scopes = *found;
	return scopes->is_new;
}

bool named_scopes_refresh(struct named_scopes *scopes)
{
	bool is_new = named_scopes_are_stale(scopes);
	scopes->is_new = false;
	return is_new;
}

static bool offer_cgroup(const char *path, uint64_t id, void *userdata)
{
	struct near_names *near = userdata;
	near_names_offer(near, *near->typed == '/' ? path : strrchr(path, '/') + 1);
	return cgroup_scope_may_lie_below(near->typed, path);
}

void note_missing_scope(const struct source_context *context, const struct cgroup_tree *tree,
			const char *scope)
{
	struct near_names near = { scope };
	cgroup_tree_walk(tree, "/", offer_cgroup, &near);
	_cleanup_buffer_ struct buffer hint = { 0 };
	if (near_names_has_any(&near))
		near_names_put(&near, &hint);
	source_note(context,
		    "%s had no cgroup when recording began; it is recorded once it has one.%s",
		    scope, buffer_text(&hint));
}
