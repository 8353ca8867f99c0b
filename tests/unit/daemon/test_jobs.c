#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/jobs/jobs.h"
#include "tests/unit/unit.h"

#define NOT_DONE 1
#define LONG_NS (60 * NS_PER_S)

struct probe {
	struct job job;
	sem_t *gate; /* it hangs until this is posted */
	atomic_int place; /* among the jobs that have started, from 1 */
	atomic_bool is_freed;
	int code;
};

static sd_event *loop;
static struct jobs *jobs;
static sem_t gate;
static atomic_int n_started;

static void run_probe(struct job *job)
{
	struct probe *probe = container_of(job, struct probe, job);
	probe->place = ++n_started;
	if (probe->gate)
		sem_wait(probe->gate);
}

static void on_done(struct job *job, int code)
{
	container_of(job, struct probe, job)->code = code;
}

static void on_free(struct job *job)
{
	container_of(job, struct probe, job)->is_freed = true;
}

static bool add(struct job_queue *queue, struct probe *probe, sem_t *hangs_at, uint64_t key,
		uint64_t patience_ns)
{
	*probe = (struct probe){ { run_probe, on_done, on_free, patience_ns, key },
				 hangs_at,
				 .code = NOT_DONE };
	return job_queue_add(queue, &probe->job);
}

#define run_until(condition) \
	while (!(condition)) \
	sd_event_run(loop, 1000)

static struct job_queue *make_queue(size_t max_jobs, size_t n_reserved, size_t max_threads)
{
	struct job_queue *queue = NULL;
	struct job_queue_setup setup = { "tracedd-test", max_jobs, n_reserved, max_threads };
	assert_ok(job_queue_new(jobs, &setup, &queue, &err));
	n_started = 0;
	return queue;
}

static void one_thread_keeps_the_order_and_a_full_queue_refuses(void **state)
{
	struct job_queue *queue = make_queue(3, 1, 1);
	struct probe probes[5];
	assert_true(add(queue, &probes[0], &gate, 0, 0));
	run_until(probes[0].place);
	for (int i = 1; i < 5; i++)
		assert_int_equal(add(queue, &probes[i], NULL, 0, 0), i < 4);
	sem_post(&gate);
	run_until(probes[3].is_freed);
	for (int i = 0; i < 4; i++) {
		assert_int_equal(probes[i].place, i + 1);
		assert_int_equal(probes[i].code, 0);
	}

	struct job_queue_counts counts;
	assert_true(jobs_count(jobs, 0, &counts));
	assert_int_equal(counts.n_refused, 1);
	assert_false(jobs_count(jobs, 1, &counts));
	assert_true(job_queue_finish(queue, LONG_NS));
}

static void jobs_that_hang_cost_only_their_own_results(void **state)
{
	struct job_queue *queue = make_queue(16, 1, 4);
	struct probe hung[3], healthy;
	array_foreach(probe, hung)
		assert_true(add(queue, probe, &gate, 0, 0));
	assert_true(add(queue, &healthy, NULL, 0, 0));
	run_until(healthy.code == 0);
	array_foreach(probe, hung)
		assert_int_equal(probe->code, NOT_DONE);
	array_foreach(probe, hung)
		sem_post(&gate);
	assert_true(job_queue_finish(queue, LONG_NS));
	array_foreach(probe, hung)
		assert_true(probe->is_freed && probe->code == NOT_DONE);
}

static void one_key_holds_one_thread_of_a_queue_that_cannot_grow(void **state)
{
	struct job_queue *queue = make_queue(16, 2, 2);
	struct probe first, again[4], other;
	assert_true(add(queue, &first, &gate, 7, 0));
	array_foreach(probe, again)
		assert_true(add(queue, probe, &gate, 7, NS_PER_MS));
	assert_true(add(queue, &other, NULL, 8, 0));
	run_until(other.code == 0 && again[3].is_freed);
	array_foreach(probe, again) {
		assert_int_equal(probe->code, -ETIMEDOUT);
		assert_int_equal(probe->place, 0);
	}
	sem_post(&gate);
	run_until(first.code == 0);
	assert_true(job_queue_finish(queue, LONG_NS));
}

static void a_job_past_its_deadline_is_freed_only_when_it_returns(void **state)
{
	struct job_queue *queue = make_queue(1, 1, 1);
	struct probe probe;
	assert_true(add(queue, &probe, &gate, 0, NS_PER_MS));
	while (!probe.place)
		usleep(1000);
	run_until(probe.code == -ETIMEDOUT);
	assert_false(probe.is_freed);
	sem_post(&gate);
	run_until(probe.is_freed);
	assert_int_equal(probe.code, -ETIMEDOUT);
	assert_true(job_queue_finish(queue, LONG_NS));
}

static void cancelled_jobs_are_not_heard_of_and_a_hung_one_does_not_hold_up_the_end(void **state)
{
	struct job_queue *queue = make_queue(2, 1, 1);
	struct probe running, waiting;
	assert_true(add(queue, &running, &gate, 0, 0));
	assert_true(add(queue, &waiting, NULL, 0, 0));
	run_until(running.place);
	job_cancel(&waiting.job);
	job_cancel(&running.job);
	assert_true(waiting.is_freed && !running.is_freed);
	assert_false(job_queue_finish(queue, NS_PER_MS));
	sem_post(&gate);
	run_until(running.is_freed);
	assert_true(running.code == NOT_DONE && waiting.code == NOT_DONE && !waiting.place);
}

static void a_wait_ends_when_the_job_sleeps_and_its_key_is_then_refused(void **state)
{
	struct job_queue *queue = make_queue(4, 2, 2);
	struct probe hung = { { run_probe, .free = on_free, .key = 7 }, &gate };
	struct probe again = { hung.job }, other = { hung.job };
	other.job.key = 8;
	assert_int_equal(job_run(queue, &hung.job, NS_PER_MS), -ETIMEDOUT);
	assert_int_equal(job_run(queue, &again.job, LONG_NS), -EBUSY);
	assert_true(again.is_freed && !again.place);
	assert_int_equal(job_run(queue, &other.job, LONG_NS), 0);
	assert_true(other.place && !other.is_freed && !hung.is_freed);
	sem_post(&gate);
	assert_true(job_queue_finish(queue, LONG_NS));
	assert_true(hung.is_freed);
}

static int set_up(void **state)
{
	struct error err;
	sem_init(&gate, 0, 0);
	return sd_event_new(&loop) < 0 ? -1 : jobs_new(loop, &jobs, &err);
}

static int tear_down(void **state)
{
	jobs_free(jobs);
	sd_event_unref(loop);
	return 0;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(one_thread_keeps_the_order_and_a_full_queue_refuses),
		cmocka_unit_test(jobs_that_hang_cost_only_their_own_results),
		cmocka_unit_test(one_key_holds_one_thread_of_a_queue_that_cannot_grow),
		cmocka_unit_test(a_wait_ends_when_the_job_sleeps_and_its_key_is_then_refused),
		cmocka_unit_test(a_job_past_its_deadline_is_freed_only_when_it_returns),
		cmocka_unit_test(
			cancelled_jobs_are_not_heard_of_and_a_hung_one_does_not_hold_up_the_end),
	};
	return cmocka_run_group_tests(tests, set_up, tear_down);
}
