/* SPDX-License-Identifier: MIT */
/* Talking to the service. */
#ifndef CSMON_CSMONCTL_CLIENT_H
#define CSMON_CSMONCTL_CLIENT_H

#include "service/control.h"

/* Sends @request, which it takes, and returns the connection.  -ESRCH if csmond is not running. */
int client_send(json_t *request);
/* The same, once the service has agreed. */
int client_ask(json_t *request);

/*
 * Has a running service give up the hardware until *@lease is closed.  With no service that is -1,
 * and no failure.  Close it only after the source, or the service finds the device busy.
 */
int client_lease(int *lease);

/*
 * The same, but the service may share its capture instead, as @share asks, which this takes.  Then
 * *@fd carries that capture.  *@reply, which is NULL with no service, says so.
 */
int client_borrow(json_t *share, int *fd, json_t **reply);

/* The object in stats.json.  Fails if csmond is not running, or has stopped publishing. */
int client_stats(json_t **stats);
/* Opens one of the service's files. */
int client_open(const char *name);

#endif
