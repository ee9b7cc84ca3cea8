#include "fs/virtual/health.h"

#include <inttypes.h>
#include <stdio.h>

#include "replication/base/text.h"
#include "replication/metadata/automatic_move.h"
#include "replication/metadata/client_table.h"

/* Well above CLOCK_SKEW_MS_MAX, by which this node's idea of the time may itself be off. */
enum { CLOCK_NOTICE_MS = 5000 };

enum { SPOOL_NOTICE_S = 60 };

struct assessment {
    const struct metadata *metadata;
    const struct cluster_status *cluster;
    finding_fn *found;
    void *context;
    uint32_t count;
};

struct phrase {
    char text[FINDING_EXAMPLES_MAX * (PARTITION_NAME_BYTES_MAX + 2) + 64];
};

static node_number number_of(const struct assessment *assessment, node_id id)
{
    return id == assessment->cluster->self ? assessment->cluster->own_number
                                           : metadata_number(assessment->metadata, id);
}

/* "node 3" or "nodes 2,3" */
static struct phrase name_nodes(const struct assessment *assessment, nodeset nodes)
{
    struct phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, "node%s %s", nodeset_count(nodes) == 1 ? "" : "s",
             metadata_nodes_text(assessment->metadata, nodes).text);
    return phrase;
}

/* On a client, its own id is 0. */
static struct phrase name_host(const struct assessment *assessment, node_id id)
{
    return id ? name_nodes(assessment, nodeset_of(id)) : (struct phrase){"this client"};
}

/* "a", "a and b" or "a, b, c and 7 more partitions" */
static struct phrase name_partitions(const struct finding *finding)
{
    struct buffer text = {0};
    uint32_t more = finding->partition_count - finding->example_count;
    for (uint32_t i = 0; i < finding->example_count; i++) {
        const char *separator = i + 1 == finding->partition_count ? " and " : ", ";
        buffer_format(&text, "%s%s", i ? separator : "", finding->examples[i]);
    }
    if (more)
        buffer_format(&text, "%s%u%s partition%s", text.size ? " and " : "", more,
                      text.size ? " more" : "", more == 1 ? "" : "s");

    struct phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, "%.*s", (int)text.size, (const char *)text.data);
    buffer_free(&text);
    return phrase;
}

static void report(struct assessment *assessment, const struct finding *finding)
{
    assessment->count++;
    if (assessment->found)
        assessment->found(assessment->context, finding);
}

/* Nodes */

static bool has_expired(const struct cluster_status *cluster, node_id id)
{
    int64_t expiry_s = cluster->certificate_expiry_s[id];
    return expiry_s && cluster->now_s >= expiry_s;
}

/* The nodes of one cluster tend to expire together, so they share a finding. */
static void check_certificates(struct assessment *assessment, bool expired)
{
    const struct cluster_status *cluster = assessment->cluster;
    struct finding finding = {.kind = expired ? "certificate-expired" : "certificate-expiring"};
    int64_t first_s = INT64_MAX;
    NODESET_FOREACH(id, assessment->metadata->members & ~assessment->metadata->lost) {
        int64_t expiry_s = cluster->certificate_expiry_s[id];
        if (expiry_s && expiry_s <= cluster->now_s + CERTIFICATE_NOTICE_S &&
            has_expired(cluster, id) == expired) {
            finding.nodes |= nodeset_of(id);
            first_s = MIN(first_s, expiry_s);
        }
    }
    if (!finding.nodes)
        return;

    bool one = nodeset_count(finding.nodes) == 1;
    const char *verb = expired ? "expired" : one ? "expires" : "expire";
    problem_set(&finding.problem, 0, "the certificate%s of %s %s%s at %s", one ? "" : "s",
                name_nodes(assessment, finding.nodes).text, verb, one ? "" : ", the first",
                text_time(first_s * 1000).text);
    problem_remedy(&finding.problem, RENEWAL_REMEDY);
    report(assessment, &finding);
}

static void explain_absence(const struct assessment *assessment, node_id id,
                            struct problem *problem)
{
    const struct cluster_status *cluster = assessment->cluster;
    const struct meta_node *member = assessment->metadata->nodes[id];
    if (member && member->lost) {
        problem_set(problem, 0, "node %u is shut out, and its replicas have yet to move",
                    number_of(assessment, id));
        if (member->replacement && !nodeset_has(cluster->up, member->replacement))
            problem_remedy(problem, "start node %u, which replaces it",
                           number_of(assessment, member->replacement));
        else
            problem_remedy(problem, "wait for the move; 'isrfs top' shows how far it is");
        return;
    }
    if (member && cluster->health[id].fell_silent) {
        problem_set(problem, 0, "node %u at %s is down: it fell silent while its host answered",
                    number_of(assessment, id), member->address);
        problem_remedy(problem,
                       "check its disk, and that its process is not stopped; it rejoins by itself");
        return;
    }
    if (member && nodeset_has(cluster->stalled, id)) {
        problem_set(problem, 0, "node %u at %s runs, but is stuck%s", number_of(assessment, id),
                    member->address, cluster->health[id].disk_hung ? ": its disk hangs" : "");
        problem_remedy(problem, "check its disk and its log; it rejoins by itself");
        return;
    }
    if (!member || id == cluster->self) {
        problem_set(problem, 0, "this node, %u, is out of touch with the cluster",
                    number_of(assessment, id));
        problem_remedy(problem,
                       "check that its peers run, then the network, its clock and .cluster/errors");
    } else if (member->leaving) {
        problem_set(problem, 0, "node %u at %s is down, and its %s is not finished",
                    number_of(assessment, id), member->address,
                    member->replacement ? "replacement" : "removal");
        problem_remedy(
            problem,
            "keep the other nodes running; 'isrfs node remove %u MOUNTPOINT' shows the progress",
            number_of(assessment, id));
    } else if (member->state == NODE_STOPPED) {
        problem_set(problem, 0, "node %u at %s is down: it %s", number_of(assessment, id),
                    member->address, member->incarnation ? "was stopped" : "has not joined yet");
        problem_remedy(problem, "start it with 'isrfs mount'; if it runs, see its .cluster/errors");
    } else {
        problem_set(problem, 0, "node %u at %s is down, or cannot be reached from here",
                    number_of(assessment, id), member->address);
        problem_remedy(problem, "start it, or mend the network or its clock; if it is lost for "
                                "good, use 'isrfs node replace'");
    }
    if (has_expired(cluster, id) || has_expired(cluster, cluster->self))
        problem_remedy(problem, "renew the certificate that has expired");
}

/* A blocked link is reported once, under the end that has more of them. */
static bool check_links(struct assessment *assessment, node_id id)
{
    const struct cluster_status *cluster = assessment->cluster;
    uint32_t count = nodeset_count(cluster->blocked[id]);
    nodeset peers = 0;
    NODESET_FOREACH(other, cluster->blocked[id]) {
        uint32_t others = nodeset_count(cluster->blocked[other]);
        peers |= others < count || (others == count && other < id) ? nodeset_of(other) : 0;
    }
    if (!peers)
        return false;
    struct finding finding = {.kind = "link-blocked", .nodes = nodeset_of(id) | peers};
    problem_set(&finding.problem, 0, "heartbeats pass between node %u and %s, but data does not",
                number_of(assessment, id), name_nodes(assessment, peers).text);
    problem_remedy(&finding.problem, BLOCKED_LANE_REMEDY);
    report(assessment, &finding);
    return true;
}

static void check_node_state(struct assessment *assessment, node_id id)
{
    if (check_links(assessment, id))
        return;

    /* If most disks hang, nobody is left to fence their nodes. */
    if (nodeset_has(assessment->cluster->up & ~assessment->cluster->stalled, id))
        return;
    struct finding finding = {.kind = "node-down", .nodes = nodeset_of(id)};
    explain_absence(assessment, id, &finding.problem);
    report(assessment, &finding);
}

/* It may work through a relay, or because it dials the others, until one more thing fails. */
static void check_reach(struct assessment *assessment, node_id id)
{
    const struct cluster_status *cluster = assessment->cluster;
    nodeset askers = 0;
    NODESET_FOREACH(other, cluster->up)
        askers |= nodeset_has(cluster->health[other].unreached, id) ? nodeset_of(other) : 0;
    if (!nodeset_has(cluster->up, id) || !(askers || nodeset_has(cluster->health[0].unreached, id)))
        return;
    struct finding finding = {.kind = "unreachable", .nodes = nodeset_of(id) | askers};
    problem_set(&finding.problem, 0, "node %u runs, but %s cannot reach it at %s",
                number_of(assessment, id),
                (askers ? name_nodes(assessment, askers) : name_host(assessment, 0)).text,
                assessment->metadata->nodes[id]->address);
    if (nodeset_has(askers, id))
        problem_set(&finding.problem, 0, "node %u runs, but cannot listen at %s",
                    number_of(assessment, id), assessment->metadata->nodes[id]->address);
    problem_remedy(&finding.problem,
                   "mend the network or the firewall; if it has a new address, run 'isrfs node "
                   "move %u HOST:PORT MOUNTPOINT'",
                   number_of(assessment, id));
    report(assessment, &finding);
}

static void check_disk(struct assessment *assessment, node_id id)
{
    const struct node_health *health = &assessment->cluster->health[id];
    struct finding finding = {.nodes = nodeset_of(id)};
    if (nodeset_has(assessment->metadata->full, id)) {
        finding.kind = "disk-full";
        problem_set(&finding.problem, 0, "the disk of node %u is %s", number_of(assessment, id),
                    health->disk_inodes ? "out of inodes" : "down to disk.reserve.bytes");
    } else if (health->disk_high) {
        finding.kind = "disk-filling";
        problem_set(&finding.problem, 0, "the disk of %s is %u%% full%s",
                    name_host(assessment, id).text, health->disk_percent,
                    health->disk_inodes ? ", counting inodes" : "");
    } else {
        return;
    }
    problem_remedy(&finding.problem, "remove files, set retention.bytes, or add space");
    report(assessment, &finding);
}

/* "40 seconds", "90 minutes" or "60 days", to the nearest. */
static struct phrase name_span(int64_t ms)
{
    static const struct {
        const char *name;
        int64_t seconds;
    } units[] = {{"days", DAY_SECONDS}, {"hours", 3600}, {"minutes", 60}, {"seconds", 1}};
    int64_t seconds = (llabs(ms) + 500) / 1000;
    size_t i = 0;
    while (i + 1 < COUNT_OF(units) && seconds < 2 * units[i].seconds)
        i++;

    struct phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, "%" PRId64 " %s",
             (seconds + units[i].seconds / 2) / units[i].seconds, units[i].name);
    return phrase;
}

/* A clock that is days behind keeps its node from linking, and so from hearing any other. */
static bool predates_cluster(const struct cluster_status *cluster, node_id id)
{
    return id == cluster->self && !(cluster->up & ~nodeset_of(id)) &&
           cluster->now_s < cluster->founded_s - DAY_SECONDS;
}

static void check_clock(struct assessment *assessment, node_id id)
{
    const struct cluster_status *cluster = assessment->cluster;
    int64_t error_ms = cluster->clock_error_ms[id];
    struct finding finding = {.kind = "clock-off", .nodes = nodeset_of(id)};
    if (predates_cluster(cluster, id)) {
        problem_set(&finding.problem, 0, "the clock of node %u shows %s, before 'isrfs init' ran",
                    number_of(assessment, id), text_time(cluster->now_s * 1000).text);
    } else if (llabs(error_ms) <= CLOCK_NOTICE_MS) {
        return;
    } else if (cluster->clocks_decide) {
        problem_set(&finding.problem, 0, "the clock of node %u is %s %s the others",
                    number_of(assessment, id), name_span(error_ms).text,
                    error_ms > 0 ? "ahead of" : "behind");
    } else {
        finding.nodes |= cluster->up | nodeset_of(cluster->self);
        problem_set(&finding.problem, 0, "the clocks of %s are %s apart, with node %u ahead",
                    name_nodes(assessment, finding.nodes).text, name_span(error_ms).text,
                    number_of(assessment, id));
    }
    problem_remedy(&finding.problem, "set the clock that is wrong, and keep it right with NTP");
    report(assessment, &finding);
}

static void check_damage(struct assessment *assessment, node_id id)
{
    const struct node_health *health = &assessment->cluster->health[id];
    if (health->damaged_count == 0)
        return;
    struct finding finding = {
        .kind = "damage", .nodes = nodeset_of(id), .partition_count = health->damaged_count};
    const struct meta_partition *example =
        metadata_partition(assessment->metadata, health->damaged_partition);
    if (example)
        finding.examples[finding.example_count++] = example->name;
    problem_set(&finding.problem, 0, "node %u has damage that is not mended yet, in %s",
                number_of(assessment, id), name_partitions(&finding).text);
    problem_remedy(&finding.problem, "its .cluster/errors names the file; bring back the other "
                                     "replicas, or if none has a good copy, remove the file");
    report(assessment, &finding);
}

static void check_spool(struct assessment *assessment, node_id id)
{
    uint32_t age_s = assessment->cluster->health[id].spool_age_s;
    if (age_s < SPOOL_NOTICE_S)
        return;
    struct finding finding = {.kind = "spool-waiting", .nodes = nodeset_of(id)};
    problem_set(&finding.problem, 0, "lines have waited for %s in the spool of %s",
                name_span((int64_t)age_s * 1000).text, name_host(assessment, id).text);
    problem_remedy(&finding.problem,
                   "give their partition a leader with room, and let that %s "
                   "reach it; they then go on by themselves",
                   id ? "node" : "host");
    report(assessment, &finding);
}

static void check_covered_files(struct assessment *assessment, node_id id)
{
    const struct covered_files *files = &assessment->cluster->health[id].covered_files;
    if (files->count == 0)
        return;
    struct finding finding = {.kind = "covered-files", .nodes = nodeset_of(id)};
    cluster_status_explain_covered_files(number_of(assessment, id), files, &finding.problem);
    report(assessment, &finding);
}

/* A node goes on naming its last controller for a moment after that has gone. */
static void check_controller(struct assessment *assessment)
{
    const struct cluster_status *cluster = assessment->cluster;
    if (nodeset_has(cluster->up, cluster->controller) || cluster->blocked[cluster->controller])
        return;

    nodeset voters = assessment->metadata->voters;
    struct finding finding = {.kind = "no-controller", .nodes = voters & ~cluster->up};
    uint32_t majority = nodeset_count(voters) / 2 + 1;
    problem_set(&finding.problem, 0, "there is no controller, so no failover and no new names");
    if (nodeset_count(voters & cluster->up) >= majority)
        problem_remedy(&finding.problem, "wait a moment: enough voters are up to elect one");
    else
        problem_remedy(&finding.problem,
                       "run %u of the voters (%s); if they are lost for good, use 'isrfs recover'",
                       majority, metadata_nodes_text(assessment->metadata, voters).text);
    report(assessment, &finding);
}

/* Partitions. Each is counted under the worst of its symptoms. */

static void count_partition(struct finding *finding, const struct meta_partition *partition,
                            nodeset missing)
{
    finding->nodes |= missing;
    finding->partition_count++;
    if (finding->example_count < FINDING_EXAMPLES_MAX)
        finding->examples[finding->example_count++] = partition->name;
}

static void report_partitions(struct assessment *assessment, struct finding *finding,
                              const char *symptom, const char *last_resort)
{
    if (finding->partition_count == 0)
        return;
    nodeset awaited = finding->nodes & ~assessment->metadata->lost;
    nodeset down = awaited & ~assessment->cluster->up;
    nodeset full = awaited & assessment->metadata->full;
    problem_set(&finding->problem, 0, "%s: %s", symptom, name_partitions(finding).text);
    if (down)
        problem_remedy(&finding->problem, "bring back %s%s", name_nodes(assessment, down).text,
                       last_resort);
    else if (full)
        problem_remedy(&finding->problem, "make room on %s", name_nodes(assessment, full).text);
    else if (!awaited)
        problem_remedy(&finding->problem, "wait for the replicas of %s to move%s",
                       name_nodes(assessment, finding->nodes).text, last_resort);
    else
        problem_remedy(&finding->problem,
                       "wait for %s; if this lasts, see 'isrfs top' and .cluster/errors there",
                       name_nodes(assessment, awaited).text);
    report(assessment, finding);
}

static void check_partitions(struct assessment *assessment)
{
    struct finding leaderless = {.kind = "leaderless"};
    struct finding below_min = {.kind = "below-min-isr"};
    struct finding out_of_sync = {.kind = "out-of-sync"};
    for (const struct meta_partition *each = assessment->metadata->partitions; each;
         each = each->by_id.next) {
        const struct leadership *leadership = &each->leadership;
        nodeset missing = leadership_replicas(leadership) & ~leadership->isr;
        nodeset electable = leadership->elr | leadership->last_known;
        if (!leadership->leader)
            count_partition(&leaderless, each, electable ? electable : missing);
        else if (nodeset_count(leadership->isr) < metadata_min_isr(each))
            count_partition(&below_min, each, missing);
        else if (missing)
            count_partition(&out_of_sync, each, missing);
    }
    report_partitions(assessment, &leaderless, "no leader, so no writes",
                      ", or accept a loss with 'isrfs elect --unclean'");
    report_partitions(assessment, &below_min, "below min.insync.replicas, so no commits",
                      ", or lower min.insync.replicas");
    report_partitions(assessment, &out_of_sync, "replicas out of sync", "");
}

static void check_imports(struct assessment *assessment)
{
    struct finding finding = {.kind = "restore-unfinished"};
    for (const struct meta_partition *each = assessment->metadata->partitions; each;
         each = each->by_id.next) {
        if (import_unfinished(each->import.state))
            count_partition(&finding, each, 0);
    }
    if (finding.partition_count == 0)
        return;
    problem_set(&finding.problem, 0, "unfinished restore, or first copy of a mirror: %s",
                name_partitions(&finding).text);
    problem_remedy(&finding.problem,
                   "if that command has stopped, run it again to resume, or give up with 'rm -r'");
    report(assessment, &finding);
}

static void check_automatic_moves(struct assessment *assessment)
{
    const struct metadata *metadata = assessment->metadata;
    struct finding moving = {.kind = "automatic-move"};
    struct finding lacking = {.kind = "too-few-replicas"};
    for (const struct meta_partition *each = metadata->partitions; each; each = each->by_id.next) {
        const struct leadership *leadership = &each->leadership;
        if (leadership->automatic.move_bytes)
            count_partition(&moving, each, leadership->adding);
        else if (automatic_move_lacks_replicas(metadata, leadership))
            count_partition(&lacking, each,
                            metadata_settled(metadata) & ~leadership_replicas(leadership));
    }
    if (moving.partition_count) {
        problem_set(&moving.problem, 0, "replicas are being added or replaced automatically: %s",
                    name_partitions(&moving).text);
        problem_remedy(&moving.problem,
                       "keep %s running, with room; 'isrfs top' shows the progress, and "
                       ".cluster/history the reason",
                       name_nodes(assessment, moving.nodes).text);
        report(assessment, &moving);
    }
    if (lacking.partition_count) {
        problem_set(&lacking.problem, 0, "replicas have yet to be added: %s",
                    name_partitions(&lacking).text);
        problem_remedy(&lacking.problem,
                       "wait; if this lasts, start or make room on %s, or choose the replicas with "
                       "'isrfs reassign'",
                       name_nodes(assessment, lacking.nodes).text);
        report(assessment, &lacking);
    }
}

/* Clients */

int64_t health_client_expiry_s(const struct cluster_status *cluster,
                               const struct meta_client *client)
{
    if (client->removed)
        return 0;
    return cluster->self ? client_table_expiry_s(client) : cluster->certificate_expiry_s[0];
}

/* Those too tend to expire together, so one finding names the first and counts the others. */
static void check_client_certificates(struct assessment *assessment, bool expired)
{
    const struct cluster_status *cluster = assessment->cluster;
    const struct meta_client *first = NULL;
    int64_t first_s = INT64_MAX;
    uint32_t count = 0;
    for (const struct meta_client *each = assessment->metadata->clients; each;
         each = each->hh.next) {
        int64_t expiry_s = health_client_expiry_s(cluster, each);
        if (!expiry_s || expiry_s > cluster->now_s + CERTIFICATE_NOTICE_S ||
            (cluster->now_s >= expiry_s) != expired)
            continue;
        count++;
        first = expiry_s < first_s ? each : first;
        first_s = MIN(first_s, expiry_s);
    }
    if (!first)
        return;

    struct finding finding = {.kind = expired ? "certificate-expired" : "certificate-expiring"};
    struct phrase others = {""};
    if (count > 1)
        snprintf(others.text, sizeof others.text, ", the first of %u in .cluster/clients", count);
    problem_set(&finding.problem, 0, "a certificate of client %s %s at %s%s", first->name,
                expired ? "expired" : "expires", text_time(first_s * 1000).text, others.text);
    problem_remedy(&finding.problem, RENEWAL_REMEDY " on each of its hosts; if it has none any "
                                                    "more, use 'isrfs client remove'");
    report(assessment, &finding);
}

uint32_t health_assess(const struct metadata *metadata, const struct cluster_status *cluster,
                       finding_fn *found, void *context)
{
    struct assessment assessment = {metadata, cluster, found, context, 0};
    check_certificates(&assessment, true);
    check_client_certificates(&assessment, true);
    NODESET_FOREACH(id, metadata->members | nodeset_of(cluster->self)) {
        check_node_state(&assessment, id);
        check_reach(&assessment, id);
        check_disk(&assessment, id);
        check_clock(&assessment, id);
        check_damage(&assessment, id);
        check_spool(&assessment, id);
        check_covered_files(&assessment, id);
    }
    if (!cluster->self) {
        check_disk(&assessment, 0);
        check_spool(&assessment, 0);
        check_covered_files(&assessment, 0);
    }
    check_controller(&assessment);
    check_partitions(&assessment);
    check_imports(&assessment);
    check_automatic_moves(&assessment);
    check_certificates(&assessment, false);
    check_client_certificates(&assessment, false);
    return assessment.count;
}
