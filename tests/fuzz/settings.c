/* The text as the value of every setting, as a list of interfaces, and as a misspelt name. */
#include "base/settings.h"
#include "fuzz.h"
#include "transport/network/ports.h"

static void try_value(const struct setting *setting, const char *text)
{
    const int64_t *field = (const int64_t *)((const char *)&settings + setting->offset);
    int64_t before = *field;
    char words[80];
    if (setting_assign(setting, text)) {
        setting_variable(setting, words, sizeof words);
        REQUIRE(*field == before && strstr(failure_take_explanation(), words));
        return;
    }
    int64_t value = *field;
    if (setting->type == SETTING_NUMBER)
        REQUIRE(value >= setting->least && value <= setting->most);
    setting_format(setting, &settings, words, sizeof words);
    settings = setting_defaults;
    REQUIRE(!setting_assign(setting, words) && *field == value);
}

/* One more item that matches makes any sound list match, wherever it stands. */
static void try_list(const char *text)
{
    static const struct in6_addr ip = {.s6_addr = {[10] = 0xff, 0xff, 192, 0, 2, 1}};
    bool is_sound = ways_listed(text, "", &in6addr_any) != LIST_MALFORMED;
    char *longer[] = {text_format("%s,eth0", text), text_format("192.0.2.0/24 %s", text)};
    for (size_t i = 0; i < COUNT_OF(longer); i++) {
        REQUIRE(ways_listed(longer[i], "eth0", &ip) == (is_sound ? LISTED : LIST_MALFORMED));
        free(longer[i]);
    }
}

static void try_name(const char *text)
{
    char **kept = environ;
    char *only[] = {text_format("WEFT_%s", text), NULL};
    silence_reports();
    environ = only;
    settings_warn_of_unknown();
    environ = kept;
    free(*only);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    char *text = text_of(bytes, length);
    for (const struct setting *setting = setting_table; setting < setting_table + setting_count;
         setting++)
        if (setting->type != SETTING_TEXT)
            try_value(setting, text);
    try_list(text);
    if (strchr(text, '='))
        try_name(text);
    free(text);
    return 0;
}
