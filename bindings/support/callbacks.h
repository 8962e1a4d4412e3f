/* The trampolines, through which the core calls a C program's functions. */
#pragma once

#include "datatype/op.h"
#include "message/generalized.h"
#include "object/attribute.h"
#include "object/errhandler.h"
#include "runtime/tool.h"

#define CALLBACK(function, trampoline) \
    ((struct callback){(void (*)(void))(function), (void (*)(void))(trampoline)})

errhandler_trampoline call_errhandler;
attribute_copy_trampoline call_attribute_copy;
attribute_delete_trampoline call_attribute_delete;
op_trampoline call_reduction, call_reduction_large;
generalized_query_trampoline call_request_query;
generalized_free_trampoline call_request_free;
generalized_cancel_trampoline call_request_cancel;
generalized_wait_trampoline call_request_wait;
event_trampoline call_event;
event_free_trampoline call_event_free;
event_dropped_trampoline call_event_dropped;

int call_datarep_extent(void (*function)(void), struct datatype *type, int64_t *extent,
                        void *state);
int call_datarep_conversion(void (*function)(void), void *user_buffer, struct datatype *type,
                            int64_t count, void *file_buffer, int64_t position, void *state);
int call_datarep_conversion_large(void (*function)(void), void *user_buffer, struct datatype *type,
                                  int64_t count, void *file_buffer, int64_t position, void *state);
