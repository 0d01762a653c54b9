/* SPDX-License-Identifier: MIT */
/* The source of a client with which the service shares its capture. */
#ifndef CSMON_CAPTURE_SHARE_SOURCE_H
#define CSMON_CAPTURE_SHARE_SOURCE_H

#include "capture/source.h"

/* Takes @fd, the control connection, even if it fails. */
int shared_source_open(int fd, struct source **source);

#endif
