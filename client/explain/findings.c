#include "client/explain/findings.h"

#include "common/base/text.h"

void findings_deinit(struct findings *findings)
{
	for (size_t i = 0; i < findings->n_items; i++)
		sentences_deinit(&findings->items[i].evidence);
	free(findings->items);
	*findings = (struct findings){ 0 };
}

void finding_add_evidence(struct finding *finding, const struct finding *from)
{
	for (size_t i = 0;
	     i < from->evidence.n_items && finding->evidence.n_items < FINDING_EVIDENCE_MAX; i++)
		sentences_add(&finding->evidence, "%s", from->evidence.items[i].text);
}

struct finding finding_copy(const struct finding *finding)
{
	struct finding copy = *finding;
	copy.evidence = (struct sentences){ 0 };
	finding_add_evidence(&copy, finding);
	return copy;
}

static bool are_same(const struct finding *a, const struct finding *b)
{
	return a->mechanism == b->mechanism && text_equal(a->object, b->object) &&
	       a->culprit == b->culprit;
}

static void merge(struct finding *kept, struct finding *other)
{
	uint64_t ns = kept->ns + other->ns;
	if (other->link_ns > kept->link_ns) {
		struct finding smaller = *kept;
		*kept = *other;
		*other = smaller;
	}
	kept->ns = ns;
	kept->mechanism_ns += other->mechanism_ns;
	if (other->ns > ns / 10)
		finding_add_evidence(kept, other);
}

void findings_add(struct findings *findings, struct finding *finding)
{
	finding->link_ns = finding->ns;
	struct finding *same = NULL, *larger = NULL;
	for (size_t i = 0; i < findings->n_items && !same; i++) {
		struct finding *item = &findings->items[i];
		same = are_same(item, finding) ? item : NULL;
		if (item->mechanism == finding->mechanism && item->ns >= finding->ns)
			larger = item;
	}
	if (same) {
		merge(same, finding);
	} else if (findings->n_items >= FINDINGS_MAX && larger) {
		larger->mechanism_ns += finding->ns;
	} else if (finding->ns) {
		if (array_reserve(findings->items, findings->capacity, findings->n_items + 1)) {
			findings->items[findings->n_items++] = *finding;
			finding->evidence = (struct sentences){ 0 };
			return;
		}
		findings->failed = true;
	}
	sentences_deinit(&finding->evidence);
}

/* Half an answer comes before none. */
static uint64_t rank_of(const struct finding *finding)
{
	return finding->mechanism_ns / (finding->mechanism == MECHANISM_UNKNOWN ? 2 : 1);
}

static int compare(const void *left, const void *right)
{
	const struct finding *a = left, *b = right;
	if (a->mechanism != b->mechanism)
		return COMPARE(rank_of(b), rank_of(a)) ?: COMPARE(a->mechanism, b->mechanism);
	return COMPARE(b->ns, a->ns)		     ?:
	       COMPARE(a->culprit_ns, b->culprit_ns) ?:
						       strcmp(a->object, b->object);
}

void findings_rank(struct findings *findings)
{
	uint64_t totals_ns[N_MECHANISMS] = { 0 };
	for (size_t i = 0; i < findings->n_items; i++)
		totals_ns[findings->items[i].mechanism] +=
			findings->items[i].ns + findings->items[i].mechanism_ns;
	for (size_t i = 0; i < findings->n_items; i++)
		findings->items[i].mechanism_ns = totals_ns[findings->items[i].mechanism];
	if (findings->n_items)
		qsort(findings->items, findings->n_items, sizeof(struct finding), compare);
}
