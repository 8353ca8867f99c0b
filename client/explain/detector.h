/*
 * A detector looks at one part of a link's time, and claims as much of it as its evidence explains.
 * To add one, write it in the file of its family and give it a row in detectors.c.
 */
#pragma once

#include "client/explain/chain.h"

/* A part is worth a closer look from this share of the stall up. */
#define NOTABLE_PERCENT 5

/* Those steps of a link that have one state, one mechanism at first sight, and one waker. */
struct part {
	struct chain *chain;
	struct timeline *timeline;
	struct link *link;
	const struct thread *thread;

	const struct step *steps; /* in time order, and clipped to the link's time */
	size_t n_steps;
	const struct step *longest; /* with a record, if a fair one has */
	struct time_range range;
	uint64_t ns;
	uint64_t left_ns; /* not claimed yet */
};

typedef int detector_fn(struct part *part, struct error *err);

_must_check_ int detectors_run(struct part *part, struct error *err);

/* Takes `finding`, and lets it explain up to `finding->ns` of what is left; all of it for 0. */
void part_claim(struct part *part, struct finding *finding);

/*
 * The thread was only computing or sleeping. For the stalled thread that is `own`, which this
 * takes. For any other the finding is the wait that tied the chain to it.
 */
void part_claim_as_end(struct part *part, struct finding *own, const char *doing);

/* A finding with the object, the call and the waker of the part's longest sleep. */
struct finding part_describe_sleep(const struct part *part, enum mechanism mechanism,
				   enum confidence confidence);

bool part_is_notable(const struct part *part);
const char *part_subject(const struct part *part);

#define finding_set_object(finding, ...) \
	snprintf((finding)->object, sizeof((finding)->object), __VA_ARGS__)
#define finding_set_blame(finding, ...) \
	snprintf((finding)->blame, sizeof((finding)->blame), __VA_ARGS__)
#define finding_cite(finding, ...) sentences_add(&(finding)->evidence, __VA_ARGS__)

/* detect_cpu.c */
detector_fn detect_throttling, detect_steal, detect_cpu_holders;
/* detect_run.c */
detector_fn detect_kernel_work, detect_interrupt_time, detect_running;
/* detect_memory.c */
detector_fn detect_memory_sleep;
void describe_memory(const struct part *part, const struct known_function *row,
		     struct finding *finding);
/* detect_disk.c */
detector_fn detect_io_limit, detect_disk;
/* detect_network.c */
detector_fn detect_packet_loss, detect_network;
/* detect_task.c */
detector_fn detect_stop, detect_frozen, detect_waker, detect_timer, detect_unexplained;
/* detect_events.c */
detector_fn detect_from_events;

/* chain.c: goes on with the task that the part was waiting for. Takes `tie`. */
_must_check_ int chain_follow_part(struct part *part, const struct thread *next,
				   struct finding *tie, struct error *err);
