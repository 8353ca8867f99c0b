/* What the detectors conclude, as data. Text, JSON and the page are renderings of these. */
#pragma once

#include "client/base/sentences.h"
#include "client/explain/mechanism.h"
#include "client/model/threads.h"

/* Past this, a finding that is not its mechanism's largest only adds to the mechanism's time. */
#define FINDINGS_MAX 64
#define FINDING_EVIDENCE_MAX 6
#define FINDING_TEXT_BYTES 640

struct link;

struct finding {
	enum mechanism mechanism;
	enum confidence confidence;
	uint64_t ns; /* of the stall */
	char object[FINDING_TEXT_BYTES]; /* "" if unknown */
	const struct thread *culprit; /* may be NULL */
	uint64_t culprit_ns; /* when to ask for its name */
	char blame[FINDING_TEXT_BYTES]; /* a sentence that follows the verdict, or "" */
	struct sentences evidence;

	const char *cause; /* only where it is not the mechanism's usual class */
	const char *advice; /* likewise */
	char setting[64]; /* the limit as it was set, such as "CPUQuota=20%"; or "" */
	char device[24]; /* "8:16", from a block request */
	struct subject longest; /* of the runs, waits or sleeps that it explains */
	struct link *link; /* where in the chain it was found */
	uint64_t link_ns, mechanism_ns; /* private */
};

struct finding finding_copy(const struct finding *finding);
void finding_add_evidence(struct finding *finding, const struct finding *from);

/* Zero-initialise to start. */
struct findings {
	struct finding *items;
	size_t n_items, capacity;
	bool failed;
};

void findings_deinit(struct findings *findings);

/* Takes what `finding` owns. One with the same mechanism, object and culprit grows instead. */
void findings_add(struct findings *findings, struct finding *finding);

/* The mechanism with most time comes first, and within it the largest finding. */
void findings_rank(struct findings *findings);
