#include "daemon/metrics/endpoint.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <microhttpd.h>

#include "common/base/clock.h"
#include "common/base/text.h"

#define LIBRARY "libmicrohttpd.so.12"
#define REQUEST_MAX_BYTES (16 * KIB)
#define IDLE_TIMEOUT_S 5
/* However hard it is scraped, it takes little of the control thread's time. */
#define RUNS_PER_100_MS 50
#define PAGE_LIFE_NS (200 * NS_PER_MS)

#define FUNCTIONS(X) \
	X(add_response_header) \
	X(create_response_from_buffer) \
	X(destroy_response) \
	X(get_daemon_info) \
	X(get_timeout) \
	X(queue_response) \
	X(quiesce_daemon) \
	X(run) \
	X(start_daemon) \
	X(stop_daemon)

struct library {
#define DECLARE(name) __typeof__(MHD_##name) *(name);
	FUNCTIONS(DECLARE)
#undef DECLARE
};

struct endpoint {
	struct library mhd;
	struct MHD_Daemon *server;
	int listener;
	sd_event_source *source, *timer;

	endpoint_render *render;
	void *userdata;
	const char *fault;
	struct MHD_Response *page;
	uint64_t page_ns;
};

/* It stays loaded for the life of the process. */
static int load_library(struct library *mhd, struct error *err)
{
	void *handle = dlopen(LIBRARY, RTLD_NOW);
	if (!handle)
		return error_say(err, -ELIBACC, "%s; install libmicrohttpd", dlerror());
	bool complete = true;
#define RESOLVE(name) complete &= (mhd->name = dlsym(handle, "MHD_" #name)) != NULL;
	FUNCTIONS(RESOLVE)
#undef RESOLVE
	return complete ? 0 : error_say(err, -ELIBBAD, LIBRARY " is too old");
}

static struct MHD_Response *text_response(const struct library *mhd, const char *text)
{
	struct MHD_Response *response =
		mhd->create_response_from_buffer(strlen(text), (void *)text, MHD_RESPMEM_MUST_COPY);
	if (response) {
		mhd->add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE,
					 "text/plain; version=0.0.4; charset=utf-8");
		mhd->add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
	}
	return response;
}

static enum MHD_Result answer(const struct library *mhd, struct MHD_Connection *connection,
			      unsigned status, const char *text)
{
	struct MHD_Response *response = text_response(mhd, text);
	if (!response)
		return MHD_NO;
	enum MHD_Result result = mhd->queue_response(connection, status, response);
	mhd->destroy_response(response);
	return result;
}

static void refresh_page(struct endpoint *endpoint)
{
	if (endpoint->page && clock_boot_ns() - endpoint->page_ns < PAGE_LIFE_NS)
		return;
	if (endpoint->page)
		endpoint->mhd.destroy_response(endpoint->page);
	_cleanup_buffer_ struct buffer text = { 0 };
	endpoint->render(endpoint->userdata, &text);
	endpoint->page = text.failed ? NULL : text_response(&endpoint->mhd, buffer_text(&text));
	endpoint->page_ns = clock_boot_ns();
}

/* Answering as soon as the headers are in also ends the connection, so no idle one lingers. */
static enum MHD_Result on_request(void *userdata, struct MHD_Connection *connection,
				  const char *path, const char *method, const char *version,
				  const char *body, size_t *body_bytes, void **request_state)
{
	struct endpoint *endpoint = userdata;
	const struct library *mhd = &endpoint->mhd;
	bool asks_ready = text_equal(path, "/readyz");
	bool is_probe = asks_ready || text_equal(path, "/healthz");
	if (!is_probe && !text_equal(path, "/metrics"))
		return answer(mhd, connection, MHD_HTTP_NOT_FOUND,
			      "Only /metrics, /healthz and /readyz are here.\n");
	if (!text_equal(method, MHD_HTTP_METHOD_GET) && !text_equal(method, MHD_HTTP_METHOD_HEAD))
		return answer(mhd, connection, MHD_HTTP_METHOD_NOT_ALLOWED, "Use GET.\n");
	if (asks_ready && *endpoint->fault)
		return answer(mhd, connection, MHD_HTTP_SERVICE_UNAVAILABLE, endpoint->fault);
	if (is_probe)
		return answer(mhd, connection, MHD_HTTP_OK, "ok\n");

	refresh_page(endpoint);
	if (!endpoint->page)
		return answer(mhd, connection, MHD_HTTP_SERVICE_UNAVAILABLE, "Out of memory.\n");
	return mhd->queue_response(connection, MHD_HTTP_OK, endpoint->page);
}

static unsigned count_connections(struct endpoint *endpoint)
{
	return endpoint->mhd.get_daemon_info(endpoint->server, MHD_DAEMON_INFO_CURRENT_CONNECTIONS)
		->num_connections;
}

static int run(struct endpoint *endpoint)
{
	unsigned n_before = count_connections(endpoint);
	endpoint->mhd.run(endpoint->server);

	/* At the limit the library stops listening, and only resumes in the run after a close. */
	MHD_UNSIGNED_LONG_LONG wait_ms = 0;
	bool again = count_connections(endpoint) < n_before ||
		     endpoint->mhd.get_timeout(endpoint->server, &wait_ms) == MHD_YES;
	sd_event_source_set_time_relative(endpoint->timer, MAX(wait_ms, 1) * 1000);
	sd_event_source_set_enabled(endpoint->timer, again ? SD_EVENT_ONESHOT : SD_EVENT_OFF);
	return 0;
}

static int on_ready(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
	return run(userdata);
}

static int on_timeout(sd_event_source *source, uint64_t now_us, void *userdata)
{
	return run(userdata);
}

static int start_server(struct endpoint *endpoint, sd_event *loop, struct error *err)
{
	if (fcntl(endpoint->listener, F_SETFL, O_NONBLOCK) < 0)
		return error_set(err, -errno, "setting up the metrics socket");
	endpoint->server = endpoint->mhd.start_daemon(
		MHD_USE_EPOLL, 0, NULL, NULL, on_request, endpoint, MHD_OPTION_LISTEN_SOCKET,
		endpoint->listener, MHD_OPTION_CONNECTION_LIMIT, (unsigned)ENDPOINT_CONNECTIONS_MAX,
		MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)REQUEST_MAX_BYTES,
		MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_TIMEOUT_S, MHD_OPTION_END);
	if (!endpoint->server) {
		endpoint->listener = -1; /* the library may have closed it */
		return error_say(err, -EIO, "libmicrohttpd cannot serve the metrics socket");
	}

	int fd =
		endpoint->mhd.get_daemon_info(endpoint->server, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
	int r = sd_event_add_io(loop, &endpoint->source, fd, EPOLLIN, on_ready, endpoint);
	if (r >= 0)
		r = sd_event_source_set_ratelimit(endpoint->source, 100 * NS_PER_MS / NS_PER_US,
						  RUNS_PER_100_MS);
	if (r >= 0)
		r = sd_event_add_time(loop, &endpoint->timer, CLOCK_MONOTONIC, 0, 1000, on_timeout,
				      endpoint);
	return r < 0 ? error_set(err, r, "watching the metrics socket") : 0;
}

int endpoint_new(sd_event *loop, int listener, endpoint_render *render, void *userdata,
		 const char *fault, struct endpoint **ret, struct error *err)
{
	_cleanup_(endpoint_freep) struct endpoint *endpoint = calloc(1, sizeof(*endpoint));
	if (!endpoint) {
		close(listener);
		return error_no_memory(err);
	}
	*endpoint = (struct endpoint){
		.listener = listener, .render = render, .userdata = userdata, .fault = fault
	};
	int r = load_library(&endpoint->mhd, err);
	if (r >= 0)
		r = start_server(endpoint, loop, err);
	if (r < 0)
		return r;
	*ret = take_ptr(endpoint);
	return 0;
}

void endpoint_free(struct endpoint *endpoint)
{
	if (!endpoint)
		return;
	sd_event_source_disable_unref(endpoint->source);
	sd_event_source_disable_unref(endpoint->timer);
	if (endpoint->server) {
		/* Else the library would shut down the socket, which systemd keeps for the next
		 * run. */
		endpoint->mhd.quiesce_daemon(endpoint->server);
		endpoint->mhd.stop_daemon(endpoint->server);
	}
	if (endpoint->page)
		endpoint->mhd.destroy_response(endpoint->page);
	closep(&endpoint->listener);
	free(endpoint);
}
