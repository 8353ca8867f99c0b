/* What a thread of service.c can do in a request. A step that fails ends the process. */
#pragma once

#include <stdbool.h>
#include <sys/socket.h>

struct step {
	void (*run)(struct step *step);
	char text[100]; /* a path, a port or a name */
	long number;
	bool cued_only;
	int fd; /* kept from one request to the next; each thread has its own copy of the steps */
};

/* Reads "[@]VERB [TEXT] [NUMBER]". With the @, the step runs only in the request after the cue. */
struct step step_parse(const char *words);

long check(long result, const char *what);
double seconds_now(void);
void sleep_ms(long ms);

/* ADDRESS is IP:PORT, or the path of a UNIX socket. */
int socket_at(const char *address, bool listening);
