#include "client/model/query.h"

#include "common/base/clock.h"

struct questions {
	struct activity *activities;
	size_t n;
};

struct answers {
	size_t n;
	struct activity activities[];
};

uint64_t activity_known_ns(const struct activity *activity)
{
	return activity->spent_ns[SPENT_RUNNING] + activity->spent_ns[SPENT_RUNNABLE] +
	       activity->spent_ns[SPENT_BLOCKED];
}

static void add_to_columns(struct activity *answer, struct time_range axis, enum spent spent,
			   const struct interval *interval)
{
	uint64_t width_ns = (axis.to_ns - axis.from_ns) / ACTIVITY_COLUMNS + 1;
	for (uint64_t i = clock_minus(interval->from_ns, axis.from_ns) / width_ns;
	     i < ACTIVITY_COLUMNS && axis.from_ns + i * width_ns < interval->to_ns; i++) {
		uint64_t left_ns = axis.from_ns + i * width_ns;
		answer->columns_ns[i][spent] += clock_minus(
			MIN(interval->to_ns, left_ns + width_ns), MAX(interval->from_ns, left_ns));
	}
}

static void add_interval(struct activity *answer, const struct activity *question,
			 struct interval interval)
{
	interval.from_ns = MAX(interval.from_ns, question->range.from_ns);
	interval.to_ns = MIN(interval.to_ns, question->range.to_ns);
	if (interval.from_ns >= interval.to_ns)
		return;

	enum spent spent = interval.kind == INTERVAL_RUN     ? SPENT_RUNNING
			   : interval_is_runnable(&interval) ? SPENT_RUNNABLE
							     : SPENT_BLOCKED;
	answer->spent_ns[spent] += interval_ns(&interval);
	if (question->axis.to_ns > question->axis.from_ns)
		add_to_columns(answer, question->axis, spent, &interval);
}

static bool see(void *userdata, void *worker, const struct interval *interval)
{
	const struct questions *questions = userdata;
	struct answers *answers = worker;
	answers->n = questions->n;
	for (size_t i = 0; i < questions->n; i++)
		if (questions->activities[i].thread == interval->thread)
			add_interval(&answers->activities[i], &questions->activities[i], *interval);
	return true;
}

static bool finish(void *userdata, void *worker)
{
	const struct questions *questions = userdata;
	const struct answers *answers = worker;
	for (size_t i = 0; i < answers->n; i++) {
		struct activity *into = &questions->activities[i];
		const struct activity *from = &answers->activities[i];
		for (enum spent spent = 0; spent < N_SPENT; spent++) {
			into->spent_ns[spent] += from->spent_ns[spent];
			for (size_t column = 0; column < ACTIVITY_COLUMNS; column++)
				into->columns_ns[column][spent] += from->columns_ns[column][spent];
		}
	}
	return true;
}

int activities_measure(struct model *model, struct activity *activities, size_t n,
		       struct error *err)
{
	assert(n <= ACTIVITIES_MAX);
	if (n == 0)
		return 0;

	struct time_range hull = activities[0].range;
	for (size_t i = 1; i < n; i++) {
		hull.from_ns = MIN(hull.from_ns, activities[i].range.from_ns);
		hull.to_ns = MAX(hull.to_ns, activities[i].range.to_ns);
	}
	struct interval_observer observer = {
		.userdata = &(struct questions){ activities, n },
		.worker_bytes = sizeof(struct answers) + n * sizeof(struct activity),
		.see = see,
		.finish = finish,
	};
	return schedule_scan(model, hull, &observer, err);
}
