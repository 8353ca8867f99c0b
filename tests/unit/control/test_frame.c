#include <fcntl.h>
#include <sys/socket.h>

#include "common/control/frame.h"
#include "protos/control.pb-c.h"
#include "tests/unit/unit.h"

static int pair[2];

static int set_up(void **state)
{
	return socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair);
}

static int tear_down(void **state)
{
	closep(&pair[0]);
	closep(&pair[1]);
	return 0;
}

static void pack_name(struct frame *frame, char *name, const int *fds, size_t n_fds)
{
	Tracedd__NameRequest request = TRACEDD__NAME_REQUEST__INIT;
	request.name = name;
	assert_ok(frame_pack(frame, &request.base, fds, n_fds, &err));
}

static void assert_name(const struct frame *frame, const char *name)
{
	_cleanup_message_ Tracedd__NameRequest *request =
		frame_unpack(frame, &tracedd__name_request__descriptor);
	assert_non_null(request);
	assert_string_equal(request->name, name);
}

static void a_frame_larger_than_the_socket_arrives_whole_with_its_descriptors_once(void **state)
{
	_cleanup_free_ char *name = calloc(1, MIB + 1);
	memset(name, 'x', MIB);
	_cleanup_(frame_deinit) struct frame out = { 0 }, in = { 0 };
	pack_name(&out, name, (int[]){ STDIN_FILENO, STDERR_FILENO }, 2);

	int n_rounds = 0;
	for (int whole = 0; !whole; n_rounds++) {
		assert_true(frame_send(&out, pair[0], NULL) >= 0);
		whole = frame_receive(&in, pair[1], 2 * MIB, NULL);
		assert_true(whole >= 0);
	}
	assert_true(n_rounds > 1);
	assert_name(&in, name);
	assert_int_equal(in.n_fds, 2);
	assert_int_equal(fcntl(in.fds[1], F_GETFD), FD_CLOEXEC);
}

static void frames_in_a_row_keep_their_own_descriptors(void **state)
{
	char *names[] = { "", "second", "third" };
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		_cleanup_(frame_deinit) struct frame out = { 0 };
		pack_name(&out, names[i], (int[]){ STDERR_FILENO }, i == 1);
		assert_int_equal(frame_send(&out, pair[0], NULL), 1);
	}
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		_cleanup_(frame_deinit) struct frame in = { 0 };
		assert_int_equal(frame_receive(&in, pair[1], KIB, NULL), 1);
		assert_name(&in, names[i]);
		assert_int_equal(in.n_fds, i == 1);
	}
}

static void a_frame_may_arrive_byte_by_byte(void **state)
{
	_cleanup_(frame_deinit) struct frame out = { 0 }, in = { 0 };
	pack_name(&out, "flight", NULL, 0);
	for (size_t i = 0; i < out.bytes.size; i++) {
		assert_int_equal(write(pair[0], out.bytes.data + i, 1), 1);
		assert_int_equal(frame_receive(&in, pair[1], KIB, NULL), i + 1 == out.bytes.size);
	}
	assert_name(&in, "flight");
}

static void a_length_past_the_limit_is_refused_before_its_bytes(void **state)
{
	_cleanup_(frame_deinit) struct frame in = { 0 };
	assert_int_equal(write(pair[0], "GET ", 4), 4);
	assert_refused(frame_receive(&in, pair[1], KIB, &err), "over the limit of 1024");
}

static void a_peer_that_leaves_is_a_reset_in_both_directions(void **state)
{
	_cleanup_(frame_deinit) struct frame out = { 0 }, in = { 0 };
	assert_int_equal(write(pair[0], "\x09\0\0\0half", 8), 8);
	closep(&pair[0]);
	pack_name(&out, "x", NULL, 0);
	assert_int_equal(frame_receive(&in, pair[1], KIB, NULL), -ECONNRESET);
	assert_int_equal(frame_send(&out, pair[1], NULL), -ECONNRESET);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_frame_larger_than_the_socket_arrives_whole_with_its_descriptors_once),
		TEST(frames_in_a_row_keep_their_own_descriptors),
		TEST(a_frame_may_arrive_byte_by_byte),
		TEST(a_length_past_the_limit_is_refused_before_its_bytes),
		TEST(a_peer_that_leaves_is_a_reset_in_both_directions),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
