#include "base/os/peer.h"

#include <stdio.h>
#include <string.h>

static sono_status find_user(sono_user *out, const char *name, sono_error *err)
{
    if ((*out = sono_user_find(name)) == SONO_UNKNOWN_USER)
        return sono_refuse(err, NULL,
                           "there is no user \"%s\"; give names or numbers with commas between "
                           "them, or \"*\" for everyone",
                           name);
    return SONO_OK;
}

sono_status sono_users_parse(sono_users *out, const char *text, sono_error *err)
{
    *out = (sono_users){.has_everyone = strcmp(text, "*") == 0};
    for (bool has_more = !out->has_everyone; has_more;) {
        char name[SONO_USER_NAME_BYTES];
        text += strspn(text, " ");
        size_t length = strcspn(text, ",");
        snprintf(name, sizeof name, "%.*s", (int)SONO_MIN(length, sizeof name), text);
        if (out->n == SONO_MAX_USERS)
            return sono_refuse(err, NULL, "need at most %d users", SONO_MAX_USERS);
        SONO_TRY(find_user(&out->ids[out->n++], name, err));
        has_more = text[length] == ',';
        text += length + has_more;
    }
    return SONO_OK;
}

bool sono_users_allow(const sono_users *users, sono_user user)
{
    for (size_t i = 0; i < users->n; i++)
        if (users->ids[i] == user)
            return true;
    return users->has_everyone || user == sono_process_user();
}

sono_status sono_refuse_foreign_file(sono_error *err, const char *path, sono_user owner)
{
    char user[SONO_USER_NAME_BYTES];
    sono_user_name(user, sizeof user, owner);
    return sono_refuse(err, "endpoint",
                       "\"%s\" belongs to another user, %s. If no run of theirs is using it, it is "
                       "a stale file that a killed run left: have them remove it, or choose "
                       "another endpoint",
                       path, user);
}
