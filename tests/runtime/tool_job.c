// run: 1 WEFT_SHM_RINGS=3
#include "check.h"

#include <string.h>

static MPI_T_cvar_handle open_setting(const char *name)
{
    int index = -1;
    int count = 0;
    MPI_T_cvar_handle handle;
    CHECK_EQUAL(MPI_T_cvar_get_index(name, &index), MPI_SUCCESS);
    MPI_T_cvar_handle_alloc(index, NULL, &handle, &count);
    return handle;
}

static void test_settings(void)
{
    unsigned long long number = 0;
    MPI_T_cvar_handle handle = open_setting("WEFT_SHM_RINGS");
    MPI_T_cvar_read(handle, &number);
    CHECK_EQUAL(number, 3);
    CHECK_EQUAL(MPI_T_cvar_write(handle, &(unsigned long long){1 << 20}), MPI_T_ERR_INVALID);
    MPI_T_cvar_write(handle, &(unsigned long long){5});
    MPI_T_cvar_handle_free(&handle);
    CHECK_EQUAL(MPI_T_cvar_read(handle, &number), MPI_T_ERR_INVALID_HANDLE);

    char text[512] = "eth9";
    handle = open_setting("WEFT_TCP_EXCLUDE");
    MPI_T_cvar_write(handle, text);
    text[0] = '\0';
    MPI_T_cvar_read(handle, text);
    CHECK(strcmp(text, "eth9") == 0);

    int index = 0;
    int length = 5;
    MPI_Datatype type;
    MPI_T_enum choices;
    MPI_T_cvar_get_index("WEFT_PROGRESS_THREAD", &index);
    MPI_T_cvar_get_info(index, text, &length, NULL, &type, &choices, NULL, NULL, NULL, NULL);
    CHECK(type == MPI_INT && strcmp(text, "WEFT") == 0);
    length = sizeof text;
    MPI_T_enum_get_item(choices, 2, &index, text, &length);
    CHECK(index == 2 && strcmp(text, "auto") == 0 && length == 5);
}

static void test_settings_after_init(void)
{
    unsigned long long number = 0;
    MPI_T_cvar_handle handle = open_setting("WEFT_SHM_RINGS");
    CHECK_EQUAL(MPI_T_cvar_write(handle, &number), MPI_T_ERR_CVAR_SET_NEVER);
    MPI_T_cvar_read(handle, &number);
    CHECK_EQUAL(number, 5);
}

static void receive_unexpectedly(void)
{
    MPI_Request request;
    MPI_Isend(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, &request);
    MPI_Probe(0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void test_counters(void)
{
    int index = -1;
    int count = 0;
    MPI_T_pvar_session session;
    MPI_T_pvar_handle handle;
    MPI_T_pvar_get_index("messages_unexpected", MPI_T_PVAR_CLASS_COUNTER, &index);
    MPI_T_pvar_session_create(&session);
    MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count);
    receive_unexpectedly();
    MPI_T_pvar_start(session, handle);
    receive_unexpectedly();
    receive_unexpectedly();
    MPI_T_pvar_stop(session, MPI_T_PVAR_ALL_HANDLES);
    receive_unexpectedly();
    unsigned long long value = 0;
    MPI_T_pvar_readreset(session, handle, &value);
    CHECK_EQUAL(value, 2);
    MPI_T_pvar_read(session, handle, &value);
    CHECK_EQUAL(value, 0);
    MPI_T_pvar_session stale = session;
    MPI_T_pvar_session_free(&session);
    CHECK_EQUAL(MPI_T_pvar_read(stale, handle, &value), MPI_T_ERR_INVALID_SESSION);

    int category = 0;
    int in_category = 0;
    MPI_T_category_get_index("counters", &category);
    MPI_T_category_get_info(category, NULL, NULL, NULL, NULL, NULL, &in_category, NULL);
    MPI_T_pvar_get_num(&count);
    CHECK_EQUAL(in_category, count);
}

static int events, dropped, farewells;

static void note_farewell(MPI_T_event_registration registration, MPI_T_cb_safety safety, void *data)
{
    (void)registration, (void)safety, (void)data;
    farewells++;
}

static void note_dropped(MPI_Count count, MPI_T_event_registration registration, int source,
                         MPI_T_cb_safety safety, void *data)
{
    (void)registration, (void)source, (void)safety, (void)data;
    dropped += (int)count;
}

static void note_event_once(MPI_T_event_instance instance, MPI_T_event_registration registration,
                            MPI_T_cb_safety safety, void *data)
{
    (void)safety;
    int size = 0;
    MPI_T_event_read(instance, 1, &size);
    CHECK(size == 1 && data == &events);
    events++;
    MPI_T_event_handle_free(registration, NULL, note_farewell);
    CHECK_EQUAL(farewells, 0);
}

static void test_events(void)
{
    int index = -1;
    int elements = 2;
    MPI_Datatype types[2];
    MPI_Aint displacements[2];
    MPI_T_event_get_index("communicator_created", &index);
    MPI_T_event_get_info(index, NULL, NULL, NULL, types, displacements, &elements, NULL, NULL, NULL,
                         NULL, NULL);
    CHECK(elements == 3 && types[1] == MPI_INT && displacements[1] == sizeof(int));
    MPI_T_event_registration registration;
    MPI_T_event_handle_alloc(index, NULL, MPI_INFO_NULL, &registration);
    MPI_T_event_set_dropped_handler(registration, note_dropped);
    for (int round = 0; round < 3; round++) {
        MPI_Comm comm;
        MPI_Comm_dup(MPI_COMM_SELF, &comm);
        MPI_Comm_free(&comm);
        if (round == 0)
            MPI_T_event_register_callback(registration, MPI_T_CB_REQUIRE_THREAD_SAFE, MPI_INFO_NULL,
                                          &events, note_event_once);
    }
    CHECK(events == 1 && dropped == 1 && farewells == 1);
}

int main(void)
{
    int number = 0;
    CHECK_EQUAL(MPI_T_cvar_get_num(&number), MPI_T_ERR_NOT_INITIALIZED);
    MPI_T_init_thread(MPI_THREAD_SINGLE, &number);
    test_settings();
    MPI_Init(NULL, NULL);
    test_settings_after_init();
    test_counters();
    test_events();
    MPI_Finalize();
    CHECK_EQUAL(MPI_T_finalize(), MPI_SUCCESS);
    CHECK_EQUAL(MPI_T_finalize(), MPI_T_ERR_NOT_INITIALIZED);
    return 0;
}
