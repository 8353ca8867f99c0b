/* Raw pages that bench_replay.py saved in a folder, with plans for their formats. */
#pragma once

#include "common/ftrace/transcoder.h"

struct recording {
	struct buffer pages;
	struct catalog *catalog;
	struct kernel_names *names;
	struct plan_set *plans;
};

/* The folder has `pages`, `header_page`, `printk_formats`, and formats/GROUP.EVENT files. */
_must_check_ int recording_load(struct recording *recording, const char *folder, struct error *err);
void recording_deinit(struct recording *recording);

/* Replays through the drain threads as that many CPUs, and prints the cost as JSON. */
_must_check_ int replay_at_scale(const struct recording *recording, unsigned n_cpus,
				 size_t total_bytes, struct error *err);
