#pragma once

/* Gives up the buffers of all requests that the program still holds. */
void requests_forget(void);
