/* The first visit brings the token, which has 128 bits if it is random, and later requests bring
 * a cookie. A request with a foreign Origin or Host is refused, so other web sites have no
 * access. */
#include "tools/viewer/access.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/os/machine.h"
#include "base/os/peer.h"

enum { NAME_BYTES = 32, RANDOM_BYTES = 16, DIGEST_BYTES = 33 };

static sono_status read_listen(view_access *a, const char *text, sono_error *err)
{
    size_t n_host = strcspn(text, ":");
    const char *port = text + n_host + (text[n_host] == ':');
    if (!n_host || n_host > VIEW_MAX_HOST || !*port || port[strspn(port, "0123456789")] ||
        strtol(port, NULL, 10) > UINT16_MAX)
        return sono_refuse(err, "--listen", "need HOST:PORT, with an IPv4 host, got \"%s\"", text);
    a->port = (int)strtol(port, NULL, 10);
    snprintf(a->host, sizeof a->host, "%.*s", (int)n_host, text);
    uint32_t address;
    const char *cause = sono_ipv4_resolve(&address, a->host);
    if (cause)
        return sono_refuse(err, "--listen", "\"%s\": %s", a->host, cause);
    sono_ipv4_print(a->address, address);
    a->is_loopback = sono_ipv4_is_loopback(address);
    a->is_everywhere = address == SONO_IPV4_ANY;
    return SONO_OK;
}

static sono_status draw_token(view_access *a, sono_error *err)
{
    unsigned char bytes[RANDOM_BYTES];
    int errnum = sono_random_bytes(bytes, sizeof bytes);
    if (errnum)
        return sono_fail_errno(err, errnum, "--token", "the system's random numbers");
    for (size_t i = 0; i < sizeof bytes; i++)
        snprintf(a->token + 2 * i, 3, "%02x", bytes[i]);
    a->is_token_random = true;
    return SONO_OK;
}

static sono_status read_token(view_access *a, const arguments *args, sono_error *err)
{
    const char *token = args->token ? args->token : getenv("SONOPIPE_TOKEN");
    if (!token)
        return draw_token(a, err);
    if (!*token || strlen(token) > VIEW_MAX_TOKEN)
        return sono_refuse(err, args->token ? "--token" : "SONOPIPE_TOKEN", "need 1 to %d bytes",
                           VIEW_MAX_TOKEN);
    memcpy(a->token, token, strlen(token));
    /* Every user of the machine can read a command line. */
    if (args->token)
        memset((char *)args->token, '*', strlen(token));
    return SONO_OK;
}

sono_status view_access_configure(view_access *access, const arguments *args, sono_error *err)
{
    *access = (view_access){.may_move = !args->listen};
    sono_machine_name(access->machine, sizeof access->machine);
    SONO_TRY(read_token(access, args, err));
    SONO_TRY(read_listen(access, args->listen ? args->listen : "127.0.0.1:8080", err));
    if (!access->is_loopback && access->is_token_random)
        return sono_refuse(err, "--listen",
                           "\"%s\" is beyond loopback, so it needs SONOPIPE_TOKEN or --token",
                           access->host);
    return SONO_OK;
}

/* A name that someone else's DNS could point at us is foreign. The port is free, for tunnels. */
static bool is_our_host(const view_access *a, const char *host)
{
    char name[VIEW_MAX_HOST + 2];
    const char *colon = strrchr(host, ':');
    if (colon && colon[1 + strspn(colon + 1, "0123456789")])
        colon = NULL;
    snprintf(name, sizeof name, "%.*s", (int)(colon ? (size_t)(colon - host) : strlen(host)), host);
    uint32_t address;
    if (sono_ipv4_parse(&address, name))
        return !a->is_loopback || sono_ipv4_is_loopback(address);
    return strcasecmp(name, "localhost") == 0 || strcmp(name, "[::1]") == 0 ||
           strcasecmp(name, a->host) == 0 || (!a->is_loopback && strcasecmp(name, a->machine) == 0);
}

static bool is_origin_of(const char *origin, const char *host)
{
    const char *rest = strstr(origin, "://");
    return rest && strcasecmp(rest + strlen("://"), host) == 0;
}

/* Cookies know no ports, so each viewer on a machine names its own. */
static void name_cookie(char name[NAME_BYTES], const struct mg_connection *connection)
{
    snprintf(name, NAME_BYTES, "sonopipe_%d", mg_get_request_info(connection)->server_port);
}

/* A browser also sends a host's cookies to servers on its other ports, which may be another user's.
 * So a cookie does not hold the token, and on loopback it serves only the user who was given it. */
static void make_cookie(char value[DIGEST_BYTES], const view_access *a,
                        const struct mg_connection *connection)
{
    const struct mg_request_info *request = mg_get_request_info(connection);
    uint32_t from = SONO_IPV4_ANY, to = SONO_IPV4_LOOPBACK;
    sono_ipv4_parse(&from, request->remote_addr);
    if (!a->is_everywhere)
        sono_ipv4_parse(&to, a->address);
    sono_user user = sono_ipv4_is_loopback(from)
                         ? sono_peer_tcp_owner(from, request->remote_port, to, request->server_port)
                         : SONO_UNKNOWN_USER;
    char number[16];
    snprintf(number, sizeof number, "%u:", (unsigned)user);
    mg_md5(value, number, a->token, NULL);
}

/* The time taken says nothing of how much was right. */
static bool is_same_secret(const char *given, const char *right, size_t bytes)
{
    unsigned difference = 0;
    for (size_t i = 0; i < bytes; i++)
        difference |= (unsigned char)(given[i] ^ right[i]);
    return difference == 0;
}

static bool has_token(const view_access *a, const struct mg_connection *connection)
{
    static const char key[] = "token=";
    char given[sizeof a->token] = {0}, name[NAME_BYTES], cookie[DIGEST_BYTES];
    const char *query = mg_get_request_info(connection)->query_string;
    /* The query is typed, not a form's: "+" and "&" are part of the token. */
    if (query)
        return strncmp(query, key, strlen(key)) == 0 &&
               mg_url_decode(query + strlen(key), (int)(strlen(query) - strlen(key)), given,
                             sizeof given, false) > 0 &&
               is_same_secret(given, a->token, sizeof given);
    name_cookie(name, connection);
    if (mg_get_cookie(mg_get_header(connection, "Cookie"), name, given, sizeof given) <= 0)
        return false;
    make_cookie(cookie, a, connection);
    return is_same_secret(given, cookie, sizeof cookie);
}

const char *view_access_refusal(const view_access *access, const struct mg_connection *connection)
{
    const char *host = mg_get_header(connection, "Host");
    const char *origin = mg_get_header(connection, "Origin");
    if (!host || !is_our_host(access, host))
        return "This viewer does not go by that host name. Use its address.";
    if (origin && !is_origin_of(origin, host))
        return "This viewer answers only its own page.";
    if (!has_token(access, connection))
        return "This viewer needs its token. Open the address that it printed, with ?token=...";
    return NULL;
}

void view_access_cookie(char *line, size_t size, const view_access *access,
                        const struct mg_connection *connection)
{
    char name[NAME_BYTES], value[DIGEST_BYTES];
    name_cookie(name, connection);
    make_cookie(value, access, connection);
    snprintf(line, size, "Set-Cookie: %s=%s; Path=/; HttpOnly; SameSite=Strict\r\n", name, value);
}
