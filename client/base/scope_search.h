/* Tells why SCOPE matches nobody, and what may have been meant. */
#pragma once

#include "client/base/scope.h"
#include "common/base/near_names.h"

enum scope_flag {
	FLAG_POD,
	FLAG_CONTAINER,
	FLAG_UNIT,
	FLAG_CGROUP,
	FLAG_COMM,
	FLAG_PID,
	FLAG_TID,
	N_SCOPE_FLAGS,
};

struct scope_search {
	struct scope scope;
	bool has_match;
	bool has_matched[N_SCOPE_FLAGS]; /* on its own */
	struct near_names near[N_SCOPE_FLAGS];
	int32_t host_pid; /* of a process that has --pid's number inside its container */
};

void scope_search_init(struct scope_search *search, const struct scope *scope);
void scope_search_offer(struct scope_search *search, const struct scope_subject *subject);
/* Offers each thread under each name and cgroup that it had. */
void scope_search_offer_tasks(struct scope_search *search, struct task_table *tasks);

/*
 * Unless somebody matched, appends "NOBODY is in the unit 'ngnix'. Did you mean nginx.service?",
 * not escaped, and returns true.
 */
bool scope_search_tell(const struct scope_search *search, const char *nobody, struct buffer *out);

/* The same for a trace's threads. */
bool scope_tell_if_empty(const struct scope *scope, const struct trace_file *file,
			 struct buffer *out);
void scope_warn_if_empty(const struct scope *scope, const struct trace_file *file);
