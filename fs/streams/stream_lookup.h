/* LOOKUP under .from and .follow, for names.c: it parses a START, or finds the FILE in one. */
#pragma once

#include "fs/request.h"

/* Answers a LOOKUP of `request->name` in .from, .follow or a START. */
void stream_lookup(struct request *request);
