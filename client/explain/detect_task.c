/* Sleeps that another task caused or ended, and those that are the thread's own affair. */
#include "client/explain/classify.h"
#include "client/explain/detector.h"
#include "client/explain/limits.h"
#include "common/base/clock.h"
#include "common/base/text.h"

/* A thread stops when it next runs, which may be a while after it was told to. */
#define STOP_TAKES_NS NS_PER_S

static const struct thread *find_thread(const struct part *part, int32_t tid, uint64_t ts_ns)
{
	return tid > 0 ? threads_find(&part->timeline->model->threads, tid, ts_ns) : NULL;
}

int detect_stop(struct part *part, struct error *err)
{
	struct finding finding = part_describe_sleep(part, MECHANISM_STOPPED, CONFIDENCE_CERTAIN);
	uint64_t stopped_ns = part->longest->interval.extent.from_ns;
	const char *cgroup = thread_cgroup(part->thread, stopped_ns);
	const char *how = NULL;
	for (const struct reading *item =
		     incidents_from(part->timeline, clock_minus(stopped_ns, STOP_TAKES_NS));
	     item < incidents_from(part->timeline, stopped_ns + 10 * NS_PER_MS); item++) {
		const Tracedd__Incident *incident = item->incident;
		const struct thread *target = find_thread(part, incident->tid, item->ts_ns);
		if (incident->kind == TRACEDD__INCIDENT_KIND__INCIDENT_STOPPED && target &&
		    threads_are_siblings(target, part->thread))
			how = "a signal";
		else if (incident->kind == TRACEDD__INCIDENT_KIND__INCIDENT_FROZEN &&
			 cgroup_contains(incident->cgroup, cgroup))
			how = "the cgroup freezer";
		else
			continue;
		finding.culprit = find_thread(part, incident->actor_tid, item->ts_ns);
		finding.culprit_ns = item->ts_ns;
	}

	const struct known_function *row = classify_place(part->timeline, part->longest);
	finding_set_object(&finding, "%s", how ?: row && row->object ? row->object : "");
	const char *deed = finding.culprit ? "stopped it" : "let it go on";
	if (!finding.culprit) {
		finding.culprit = part->longest->waker;
		finding.culprit_ns = part->longest->interval.extent.to_ns;
	}
	if (finding.culprit)
		finding_set_blame(&finding, "%s %s.",
				  thread_describe(finding.culprit, finding.culprit_ns).text, deed);
	part_claim(part, &finding);
	return 0;
}

int detect_frozen(struct part *part, struct error *err)
{
	struct finding finding = part_describe_sleep(part, MECHANISM_FS_FROZEN, CONFIDENCE_CERTAIN);
	const char *mount = step_object_text(part->timeline, part->longest, OBJECT_MOUNT);
	if (mount)
		finding_set_object(&finding, "%s", mount);
	finding.culprit = part->longest->waker;
	if (finding.culprit)
		finding_set_blame(&finding, "%s thawed it.",
				  thread_describe(finding.culprit, part->range.to_ns).text);
	part_claim(part, &finding);
	return 0;
}

static struct finding describe_tie(const struct part *part, const struct thread *next)
{
	const struct step *step = part->longest;
	enum mechanism mechanism = step->mechanism;
	enum confidence confidence = step->nature == NATURE_STALL	   ? CONFIDENCE_CERTAIN
				     : step->hindrance == HINDRANCE_STRONG ? CONFIDENCE_LIKELY
									   : CONFIDENCE_POSSIBLE;
	if (step->is_inferred && mechanism != MECHANISM_FILE_LOCK)
		confidence = MIN(confidence, CONFIDENCE_LIKELY);
	bool are_siblings = threads_are_siblings(next, part->thread);
	const char *name = thread_name(next, part->range.to_ns);
	if (are_siblings && known_as_collector(name)) {
		mechanism = MECHANISM_RUNTIME_PAUSE;
		confidence = CONFIDENCE_LIKELY;
	} else if (mechanism == MECHANISM_UNKNOWN) {
		mechanism = are_siblings && !step->sleep ? MECHANISM_LOCK : MECHANISM_UNKNOWN;
		confidence = CONFIDENCE_POSSIBLE;
		if (!step->sleep && part_is_notable(part) && !part->timeline->evidence->has_preset)
			chain_need(part->chain, "see what it was waiting for", "--preset stalls");
	}

	struct finding tie = part_describe_sleep(part, mechanism, confidence);
	if (mechanism == MECHANISM_RUNTIME_PAUSE || mechanism == MECHANISM_CHILD)
		finding_set_object(&tie, "%s", name ?: "");
	const char *mount = step_object_text(part->timeline, step, OBJECT_MOUNT);
	if (mechanism == MECHANISM_FUSE && mount)
		finding_set_object(&tie, "%s", mount);
	return tie;
}

/*
 * A holder's own wait takes the place of the one that led to it, if that is a stall in its own
 * right. Its children and helpers only do its work: it remains the culprit.
 */
static bool keeps_earlier_tie(const struct part *part, enum mechanism mechanism)
{
	enum mechanism earlier = part->link->tie.mechanism;
	if (!part->link->parent)
		return false;
	if (earlier == MECHANISM_RUNTIME_PAUSE)
		return true;
	if (earlier == MECHANISM_UNKNOWN)
		return false;
	return mechanism == MECHANISM_UNKNOWN || !part->longest->hindrance ||
	       (mechanism == MECHANISM_CHILD && mechanisms[earlier].is_held);
}

int detect_waker(struct part *part, struct error *err)
{
	const struct step *step = part->longest;
	const struct link *link = part->link;
	const struct thread *next = step->waker;
	bool holds = link->parent && mechanisms[link->tie.mechanism].is_held;
	/* A holder that has nothing to do is the end of the chain, whoever gives it work next. */
	if (!next || !mechanisms[step->mechanism].role ||
	    (thread_is_kernel(next) && step->mechanism != MECHANISM_KERNEL_LOCK && step->sleep) ||
	    (holds && step->nature == NATURE_IDLE) ||
	    (link->parent && next == link->parent->thread))
		return 0;

	struct finding tie = describe_tie(part, next);
	if (keeps_earlier_tie(part, tie.mechanism)) {
		sentences_deinit(&tie.evidence);
		tie = finding_copy(&link->tie);
		if (holds && tie.mechanism != MECHANISM_CHILD && !tie.culprit) {
			tie.culprit = part->thread;
			tie.culprit_ns = part->range.to_ns;
		}
	}
	return chain_follow_part(part, next, &tie, err);
}

int detect_timer(struct part *part, struct error *err)
{
	struct finding finding = part_describe_sleep(part, MECHANISM_TIMER, CONFIDENCE_CERTAIN);
	finding.culprit = part->thread;
	part_claim_as_end(part, &finding, "asleep on a timer");
	return 0;
}

/* A sleep that nobody was seen to end, or one in which a link of the chain was idle. */
int detect_unexplained(struct part *part, struct error *err)
{
	const struct step *step = part->longest;
	struct finding finding = part_describe_sleep(part, step->mechanism,
						     step->nature == NATURE_STALL && step->mechanism
							     ? CONFIDENCE_CERTAIN
							     : CONFIDENCE_POSSIBLE);
	if (part->link->parent && !(step->nature == NATURE_STALL && step->mechanism)) {
		part_claim_as_end(part, &finding,
				  step->nature == NATURE_IDLE ? "idle meanwhile"
							      : "asleep meanwhile");
		return 0;
	}
	if (!step->hindrance && step->mechanism != MECHANISM_UNKNOWN)
		finding.mechanism = MECHANISM_UNKNOWN;
	if (!step->sleep && part_is_notable(part) && !part->timeline->evidence->has_preset)
		chain_need(part->chain, "see what it was waiting for", "--preset stalls");
	part_claim(part, &finding);
	return 0;
}
