/* SPDX-License-Identifier: MIT */
/*
 * The control socket: sequenced packets on a Unix socket.  A client sends one request, a JSON
 * object with "command", and gets one reply, which has "error" if it failed.  The first two
 * commands are public: see docs/control.md.
 *
 *   events     Replies with "warnings", and then sends each event until the client disconnects.
 *   snapshot   Replies with "path".  With "stream": true, the files come first instead, in
 *              packets of a name, a NUL and bytes to append.
 *   borrow     Stops capture and frees the hardware until the client disconnects.  Given a "share",
 *              it may instead reply with "shared": true, and go on as in capture/share/wire.h.
 *   focus      Counts the functions of process "pid" apart until the client disconnects.
 *   reload     Reads the configuration again.
 */
#ifndef CSMON_SERVICE_CONTROL_H
#define CSMON_SERVICE_CONTROL_H

#include <sys/un.h>

#include "util/json.h"
#include "storage/dir-writer.h"

#define CONTROL_SOCKET "control"

/* By descriptor, since the directory's path may be too long for sun_path. */
struct sockaddr_un control_address(int run_dir);

/* Takes @message. */
int control_send(int fd, json_t *message);
/* Replies with failure() if @err is negative, else with @reply, which it takes and may be NULL. */
void control_reply(int fd, int err, json_t *reply);
/* Parses a request.  @command lasts as long as @request. */
int control_parse(const char *bytes, size_t len, json_t **request, const char **command);
/* Waits for the reply, and fails with its error.  Files go to @out.  Both may be NULL. */
int control_await(int fd, struct dir_writer *out, json_t **reply);

/* A directory on the other side of the socket. */
struct control_stream {
	struct dir_writer out;
	int fd;
};

struct control_stream control_stream(int fd);

#endif
