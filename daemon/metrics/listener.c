#include "daemon/metrics/listener.h"

#include <netdb.h>
#include <sys/socket.h>

#include "common/base/cleanup.h"
#include "common/base/text.h"

static int listen_at(const char *host, const char *port)
{
	struct addrinfo *found,
		hints = { .ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM };
	if (getaddrinfo(host, port, &hints, &found) != 0)
		return -EINVAL;

	_cleanup_close_ int fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	bool failed = fd < 0 ||
		      setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
		      (found->ai_family == AF_INET6 &&
		       setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){ 0 }, sizeof(int)) < 0) ||
		      bind(fd, found->ai_addr, found->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0;
	int r = failed ? -errno : take_fd(fd);
	freeaddrinfo(found);
	return r;
}

/* `text` is cut up. */
static int parse_and_listen(char *text)
{
	uint64_t number;
	char *port = strrchr(text, ':');
	if (!port || !text_to_uint(port + 1, UINT16_MAX, &number) || number == 0)
		return -EINVAL;
	*port++ = '\0';

	if (*text == '[' && text_ends_with(text, "]")) {
		text[strlen(text) - 1] = '\0';
		return listen_at(text + 1, port);
	}
	if (*text)
		return strchr(text, ':') ? -EINVAL : listen_at(text, port);
	int fd = listen_at("::", port);
	return fd == -EAFNOSUPPORT ? listen_at("0.0.0.0", port) : fd;
}

int listener_open(const char *address, struct error *err)
{
	_cleanup_free_ char *text = strdup(address);
	if (!text)
		return error_no_memory(err);
	int fd = parse_and_listen(text);
	if (fd == -EINVAL)
		return error_say(err, fd,
				 "--metrics: '%.80s' is not an address and a port; write "
				 "127.0.0.1:9654, [::1]:9654, or :9654 for every address",
				 address);
	return fd < 0 ? error_set(err, fd, "listening for metrics on %s", address) : fd;
}
