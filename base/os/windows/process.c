/* This process, and users as Windows knows them. */
#include "base/os/windows/system.h"

enum { MAX_USERS = 256 };

typedef union {
    SID sid;
    char bytes[SECURITY_MAX_SID_SIZE];
} stored_sid;

static SRWLOCK lock;
static stored_sid users[MAX_USERS];
static sono_user n_users;

uint32_t sono_process_id(void) { return GetCurrentProcessId(); }
sono_user sono_process_user(void) { return sono_user_of_process(GetCurrentProcess()); }

sono_user sono_user_of_sid(PSID sid)
{
    if (!sid)
        return SONO_UNKNOWN_USER;
    AcquireSRWLockExclusive(&lock);
    sono_user user = 0;
    while (user < n_users && !EqualSid(sid, &users[user]))
        user++;
    if (user == n_users && user < MAX_USERS && CopySid(sizeof *users, &users[user], sid))
        n_users++;
    user = user < n_users ? user : SONO_UNKNOWN_USER;
    ReleaseSRWLockExclusive(&lock);
    return user;
}

PSID sono_sid_of_user(sono_user user) { return user < MAX_USERS ? &users[user] : NULL; }

sono_user sono_user_of_process(HANDLE process)
{
    struct {
        TOKEN_USER token;
        stored_sid room;
    } found;
    HANDLE token;
    DWORD bytes;
    if (!OpenProcessToken(process, TOKEN_QUERY, &token))
        return SONO_UNKNOWN_USER;
    BOOL is_found = GetTokenInformation(token, TokenUser, &found, sizeof found, &bytes);
    CloseHandle(token);
    return sono_user_of_sid(is_found ? found.token.User.Sid : NULL);
}

/* The table must never be too full for our own user. */
__attribute__((constructor)) static void note_own_user(void) { sono_process_user(); }

int sono_private_security_init(sono_private_security *out)
{
    PSID sid = sono_sid_of_user(sono_process_user());
    ACL *acl = (ACL *)out->acl;
    SECURITY_DESCRIPTOR *d = &out->descriptor;
    out->attributes = (SECURITY_ATTRIBUTES){sizeof out->attributes, d, FALSE};
    if (!sid)
        return EACCES;
    return sono_errno_unless(InitializeSecurityDescriptor(d, SECURITY_DESCRIPTOR_REVISION) &&
                             InitializeAcl(acl, sizeof out->acl, ACL_REVISION) &&
                             AddAccessAllowedAce(acl, ACL_REVISION, GENERIC_ALL, sid) &&
                             SetSecurityDescriptorOwner(d, sid, FALSE) &&
                             SetSecurityDescriptorDacl(d, TRUE, acl, FALSE) &&
                             SetSecurityDescriptorControl(d, SE_DACL_PROTECTED, SE_DACL_PROTECTED));
}

static bool admits_only(ACL *acl, PSID owner)
{
    ACCESS_ALLOWED_ACE *entry;
    for (DWORD i = 0; i < acl->AceCount; i++) {
        if (!GetAce(acl, i, (void **)&entry))
            return false;
        if (entry->Header.AceType == ACCESS_DENIED_ACE_TYPE)
            continue;
        PSID sid = &entry->SidStart;
        if (entry->Header.AceType != ACCESS_ALLOWED_ACE_TYPE ||
            !(EqualSid(sid, owner) || IsWellKnownSid(sid, WinLocalSystemSid) ||
              IsWellKnownSid(sid, WinBuiltinAdministratorsSid)))
            return false;
    }
    return true;
}

sono_user sono_object_owner(HANDLE object, bool *is_private)
{
    _Alignas(SECURITY_DESCRIPTOR) char descriptor[8192];
    DWORD bytes;
    PSID owner = NULL;
    ACL *acl = NULL;
    BOOL has_acl = FALSE, is_default;
    *is_private =
        GetKernelObjectSecurity(object, OWNER_SECURITY_INFORMATION | DACL_SECURITY_INFORMATION,
                                descriptor, sizeof descriptor, &bytes) &&
        GetSecurityDescriptorOwner(descriptor, &owner, &is_default) && owner &&
        GetSecurityDescriptorDacl(descriptor, &has_acl, &acl, &is_default) && has_acl && acl &&
        admits_only(acl, owner);
    return sono_user_of_sid(owner);
}
