#pragma once

#include "window/window.h"

/* Waits until what has been fetched from `rank` is in its buffers, in any kind of epoch. */
int window_await_results(struct window *window, int rank);
