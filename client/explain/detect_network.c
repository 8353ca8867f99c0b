/* Sleeps on a socket that no task of this machine explains. */
#include "client/explain/detector.h"
#include "client/explain/limits.h"
#include "common/base/text.h"

struct losses {
	unsigned n_retransmits, n_overflows;
	uint64_t last_ns;
	const Tracedd__Incident *overflow;
};

static const char *port_of(const char *address)
{
	return strrchr(address, ':') ?: "";
}

/* A full listener here says nothing of another host's that has the same port. */
static bool is_to_listener(const char *local, const char *peer, const char *listener)
{
	size_t host_bytes = strlen(peer) - strlen(port_of(peer)) + 1;
	return text_equal(port_of(listener), port_of(peer)) &&
	       (text_equal(listener, peer) || strncmp(local, peer, host_bytes) == 0 ||
		text_after(peer, "127."));
}

/* Either end may be the one that has to send again. */
static struct losses count_losses(const struct part *part, const char *local, const char *peer)
{
	struct losses losses = { 0 };
	const struct reading *end = incidents_from(part->timeline, part->range.to_ns + NS_PER_MS);
	for (const struct reading *item =
		     incidents_from(part->timeline, part->range.from_ns - 10 * NS_PER_MS);
	     item < end; item++) {
		const Tracedd__Incident *incident = item->incident;
		bool is_ours =
			text_equal(incident->peer, peer) && text_equal(incident->local, local);
		bool is_theirs =
			text_equal(incident->peer, local) && text_equal(incident->local, peer);
		if (incident->kind == TRACEDD__INCIDENT_KIND__INCIDENT_LISTEN_OVERFLOW) {
			if (!is_to_listener(local, peer, incident->local))
				continue;
			losses.n_overflows++;
			losses.overflow = incident;
		} else if (*incident->peer && (is_ours || is_theirs)) {
			losses.n_retransmits++;
			losses.last_ns = item->ts_ns;
		}
	}
	return losses;
}

/* A thread that was seen waiting for connections to that port. */
static const struct thread *find_listener(const struct part *part, const char *address)
{
	const struct evidence *evidence = part->timeline->evidence;
	items_foreach(sleep, evidence->sleeps.items, evidence->sleeps.n) {
		const struct wait_object *object = stack_set_object(&evidence->set, sleep->object);
		const char *local =
			object ? stack_set_text(&evidence->set, object->texts[OBJECT_LOCAL]) : NULL;
		if (local && object->flags & OBJECT_LISTENS && text_equal(local, address))
			return threads_find(&part->timeline->model->threads, sleep->tid,
					    sleep->ts_ns);
	}
	return NULL;
}

int detect_packet_loss(struct part *part, struct error *err)
{
	const char *local = step_object_text(part->timeline, part->longest, OBJECT_LOCAL);
	const char *peer = step_object_text(part->timeline, part->longest, OBJECT_PEER);
	if (!local || !peer)
		return 0;
	/* One early retransmission does not explain a reply that came long after it. */
	struct losses losses = count_losses(part, local, peer);
	if (!losses.n_overflows && losses.last_ns < part->range.from_ns + range_ns(part->range) / 3)
		return 0;

	struct finding finding = part_describe_sleep(part, MECHANISM_NETWORK, CONFIDENCE_CERTAIN);
	if (losses.n_retransmits)
		finding_set_blame(&finding, "TCP had to send again %u %s.", losses.n_retransmits,
				  losses.n_retransmits == 1 ? "time" : "times");
	if (losses.overflow) {
		finding.culprit = find_listener(part, losses.overflow->local);
		finding_set_blame(
			&finding, "The listener on %s was full, with a backlog of %u%s%s.",
			losses.overflow->local, losses.overflow->backlog,
			finding.culprit ? "; it belongs to " : "",
			finding.culprit ? thread_describe(finding.culprit, part->range.to_ns).text
					: "");
		finding.advice = "make {culprit} accept connections faster, or raise its listen "
				 "backlog and net.core.somaxconn";
	}
	part_claim(part, &finding);
	return 0;
}

int detect_network(struct part *part, struct error *err)
{
	const struct step *step = part->longest;
	const struct wait_object *object = step_object(part->timeline, step);
	if (step->mechanism == MECHANISM_NFS) {
		struct finding finding =
			part_describe_sleep(part, MECHANISM_NFS, CONFIDENCE_CERTAIN);
		finding_set_object(&finding, "%s",
				   step_object_text(part->timeline, step, OBJECT_MOUNT) ?: "");
		part_claim(part, &finding);
		return 0;
	}
	bool is_local = object && !object->texts[OBJECT_PEER];
	if (is_local || !step->hindrance || step->is_borrowed)
		return 0;

	/* An unanswered wait may as well be for a local task. */
	bool came_from_outside = step->sleep && step->sleep->waker == WAKER_INTERRUPT &&
				 step->sleep->waker_context == WAKER_IN_SOFTIRQ;
	struct finding finding = part_describe_sleep(
		part, MECHANISM_NETWORK,
		step->mechanism == MECHANISM_NETWORK || came_from_outside ||
				(object && object->flags & OBJECT_UNACKNOWLEDGED)
			? CONFIDENCE_LIKELY
			: CONFIDENCE_POSSIBLE);
	finding_set_blame(&finding,
			  "No task of this machine answered it: the peer, or the way to it, "
			  "took that long.");
	part_claim(part, &finding);
	return 0;
}
