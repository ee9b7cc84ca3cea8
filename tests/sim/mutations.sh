# shellcheck shell=bash
# The rules that tests/sim/mutants breaks: mutant NAME FILE OLD NEW. OLD must occur exactly once.
# try_first names the tests that are likeliest to catch the mutants after it, which only saves time.

# Truncation

try_first divergence

mutant truncate-to-hw replication/partition/follower.c \
    'uint64_t cut = MIN((uint64_t)ours.offset, state->leo);' \
    'uint64_t cut = MIN((uint64_t)ours.offset, state->hw);'

mutant truncate-to-bare-answer replication/partition/follower.c \
    'if (log_truncate(log, cut, save) < 0)' \
    'if (log_truncate(log, theirs.end, save) < 0)'

mutant ignore-a-missed-epoch replication/partition/follower_session.c \
    'end.epoch < fetch->last_epoch || ' \
    ''

mutant hw-from-diverged-reply replication/partition/follower.c \
    'uint64_t old_hw = state->hw;' \
    'log_commit(log, state->leo); uint64_t old_hw = state->hw;'

mutant diverged-fetch-is-progress replication/partition/follower_session.c \
    'partition_send(partition, from, &reply);' \
    'partition_send(partition, from, &reply);
     uint64_t held = MIN(fetch->position.leo, leader->progress.leo);
     record_position(leader, slot, (struct position){held, held, 0});'

# HW and the ISR

try_first watermark

mutant no-standstill replication/partition/progress.c \
    'if (nodeset_count(progress->isr) < progress->min_isr)' \
    'if (false)'

mutant hw-ignores-proposed-members replication/partition/progress.c \
    'nodeset_has(progress->isr | progress->proposed, replica->node)' \
    'nodeset_has(progress->isr, replica->node)'

mutant hw-drops-members-early replication/partition/progress.c \
    'progress->isr | progress->proposed, replica->node' \
    'progress->proposed ? progress->proposed : progress->isr, replica->node'

mutant join-on-stale-hw replication/partition/progress.c \
    'replica->leo >= MAX(progress->hw, progress->epoch_start);
}

static uint64_t all_synced(const struct progress *progress)
{
    return MAX(progress->flushed_mark, progress->epoch_start);' \
    'replica->leo >= progress->hw;
}

static uint64_t all_synced(const struct progress *progress)
{
    return progress->flushed_mark;'

mutant isr-change-without-version replication/metadata/apply_handlers.h \
    'return step->command->partition_epoch == leadership->partition_epoch &&' \
    'return'

mutant size-from-a-new-leader replication/partition/leader.c \
    'return progress->hw >= progress->epoch_start &&' \
    'return'

# Writers

try_first delivery

mutant acknowledge-before-hw replication/partition/leader_append.c \
    'is_reached(progress, leader->append.commits)' \
    'leader->append.commits->offset <= progress->leo'

mutant keep-duplicates replication/partition/leader_append.c \
    'if (duplicate || append(leader, from, message, new_bytes(message, last_sequence), file->id))' \
    'if (!file || append(leader, from, message, duplicate ? message->payload : new_bytes(message, last_sequence), file->id))'

mutant accept-any-gap replication/partition/leader_append.c \
    'if (first > last_sequence + 1 && first != produce->floor)' \
    'if (first + produce->floor == 0)'

mutant erofs-after-a-send replication/client/producer.c \
    'batch->unanswered_sends += batch->in_flight;' \
    ''

mutant accepted-lines-time-out replication/client/appender_send.c \
    'for (; !batch->accepted; batch = batch->earlier)' \
    'for (; false; batch = batch->earlier)'

mutant write-on-after-half-a-line replication/client/partial_line.c \
    'partial_line->headless = continues_failed(partial_line, bytes);' \
    '(void)continues_failed(partial_line, bytes);'

mutant repeat-is-sent-again replication/client/partial_line.c \
    'partial_line->timed_out = outline.queued;' \
    ''

# Rotation

try_first rotation

mutant append-while-rotating replication/partition/rotation_barrier.c \
    'if (is_shut(barrier, file))
        return true;' \
    'if (is_shut(barrier, file))
        return false;'

mutant rotate-before-followers-fetch replication/replica/rotation.c \
    'if (!progress_isr_has_fetched(&leader->progress))' \
    'if (false)'

mutant end-a-removed-file-early replication/replica/removed_file_end.c \
    'partition->leadership.elr || !progress_isr_has_fetched(&partition->leader->progress)' \
    'false'

# Retention and clocks

try_first rotation clock

mutant keep-less-than-retention-bytes replication/replica/retention.c \
    'excluded += log_file_end(log, file->id).size;' \
    'excluded += 1;'

mutant expire-out-of-turn replication/metadata/apply_namespace.c \
    '!file || file != step->partition->rotated' \
    '!file'

mutant park-a-fetch-above-hw replication/partition/purgatory.c \
    'partition->log && !fetch_local_past_end(partition, fetch->filter, fetch->from.end)' \
    'partition->log && !fetch->filter.id'

mutant walk-idle-partitions replication/node/status.c \
    'repair_task_count == 0' \
    'repair_task_count == 99'

mutant look-up-ahead-of-new-names replication/node/metadata_listener.c \
    'command->type != COMMAND_MOVE_CURSOR && command->type != COMMAND_LOCK' \
    'command->type != COMMAND_CREATE_FILE'

mutant park-through-a-rotation replication/partition/purgatory.c \
    'purgatory_wake_key(partition, meta->chain);' \
    ''

mutant trust-the-own-clock replication/base/cluster_clock.c \
    'if (llabs(own_ms - peers_ms) <= CLOCK_SKEW_MS_MAX)' \
    'if (llabs(own_ms - peers_ms) >= 0)'

mutant wait-for-a-future-time replication/replica/retention.c \
    'if (!cluster_clock_is_future(clock, file->rotation.closed_ms))' \
    'if (file->rotation.closed_ms >= 0)'

# Suspicion and elections

try_first suspicion

mutant forget-a-reboot replication/replica/storage.c \
    'identity->rebooted |= ' \
    'identity->rebooted = '

mutant suspect-stays-eligible replication/metadata/election.c \
    'if (suspect && nodeset_has(leadership->elr, id)) {' \
    'if (suspect && false) {'

mutant recover-without-waiting replication/metadata/election.c \
    'leadership->last_known |= nodeset_of(id);' \
    'leadership->last_known = nodeset_of(id);'

mutant recover-from-any-log replication/controller/candidate.c \
    'candidate_highest(candidates, count, leadership->last_known);' \
    'candidate_highest(candidates, count, answered);'

mutant lead-before-registering replication/metadata/election.c \
    'change_isr(partition, leadership->isr & ~nodeset_of(id));
    if (suspect' \
    'if (suspect'

# The disk

try_first disk

mutant sync-without-flushed-mark replication/partition/leader_append.c \
    'delayed->offset <= progress->flushed_mark' \
    'true'

mutant trust-an-unsynced-absence replication/partition/state.c \
    'state->strict || state->awaits_first_flush ?' \
    'state->strict ?'

mutant skip-the-data-sync replication/log/flush.c \
    'add_op(ops, SYNC_FILE, disk_file_of(DISK_FILE_DATA, file->id));' \
    'add_op(ops, SYNC_LOG_DIR, (struct disk_file){0});'

mutant skip-the-directory-sync replication/log/flush_queue.c \
    'return disk->sync_directory(disk, work->path);' \
    'return 0;'

mutant retry-a-failed-sync replication/log/flush_queue.c \
    'if (rc == 0 && sync)
        rc = disk->sync(disk, fd);' \
    'if (rc == 0 && sync && disk->sync(disk, fd) < 0)
        rc = disk->sync(disk, fd);'

mutant serve-damaged-bytes replication/log/data.c \
    'return bad->end ? -EBADMSG : 0;' \
    'return blocks->size < extent.size ? -EBADMSG : 0;'

mutant skip-the-shared-sync replication/log/flush_queue.c \
    'int rc = disk->sync_all(disk, queue->group_fd);' \
    'int rc = 0;'

# The write-ahead ring

try_first log_ring ring

mutant skip-the-ring-sync replication/log/ring_file.c \
    'free(chunk);
    return rc < 0 ? rc : disk->sync(disk, file->fd);' \
    'free(chunk);
    return rc;'

mutant unpin-before-the-files-are-flushed replication/log/ring.c \
    'share->next_pin = MIN(share->next_pin, ring->head);' \
    ''

mutant count-batches-beyond-a-skipped-one replication/log/ring_user.c \
    '!state->failure && user->skipped_offset <= state->flushed' \
    '!state->failure'

mutant replay-truncated-batches replication/log/ring_contents.c \
    'void_batches(log, record->end.leo);' \
    ''

mutant append-before-the-end-is-durable replication/log/ring_user.c \
    'log->awaited.ring_end = ring_awaits_end(user->share);' \
    ''

mutant replay-over-a-sound-entry replication/log/ring_replay.c \
    'return entry.batch.base_offset == batch->base_offset && entry.batch.epoch == batch->epoch;' \
    'return 1;'

mutant empty-the-ring-before-the-replay-is-durable replication/log/ring_replay.c \
    'rc = sync_replayed(start);' \
    'rc = start->lost ? sync_replayed(start) : 0;'

mutant take-damage-for-a-torn-end replication/log/ring_file.c \
    'scan->damaged |= count == -EBADMSG && first < last;' \
    ''

mutant take-a-torn-end-for-damage replication/log/ring_file.c \
    'count == -EBADMSG && first < last' \
    'count == -EBADMSG'

mutant trust-a-missing-ring replication/replica/replica_manager.c \
    'storage->identity.rebooted && !storage->upgrading' \
    'false'

# Merging

try_first merging

mutant merge-forgets-producers replication/log/batch_merger.c \
    'if (superseded(merger, earlier, batch)) {' \
    'if (superseded(merger, earlier, batch) || merger->count > 1) {'

mutant merge-across-epochs replication/log/batch_merger.c \
    'batch->epoch == last->epoch &&' \
    ''

mutant merge-a-live-file replication/log/compaction.c \
    'if (!sound || is_live(compaction, entry.batch.file)) {' \
    'if (!sound || (is_live(compaction, entry.batch.file) && !draft->merger.count)) {'

mutant purge-before-the-checkpoint replication/log/flush.c \
    'log->unsynced.obsolete.size && !log->checkpoint.stale' \
    'log->unsynced.obsolete.size'

# Moves

try_first moving

mutant drop-before-newcomers-have-flushed replication/partition/leader_transfer.c \
    'replica->flushed >= leader->transfer.leo' \
    'true'

mutant delete-before-registering replication/replica/replica_assignment.c \
    ' || !manager->runtime->host.registered)' \
    ')'

# Locks and cursors

try_first lock resume

mutant deposed-holder-moves-cursor replication/metadata/cursor_table.c \
    '!cursor_table_held(metadata, cursor, holder, command->fencing_token)' \
    '((void)holder, false)'

mutant cursor-moves-too-far replication/metadata/cursor_table.c \
    'cursor->offset = command->offset;' \
    'cursor->offset = command->offset + 1;'

mutant cursor-passes-a-renamed-file replication/metadata/cursor_files.c \
    'if (lowest_offset(file) < cursor->offset) {' \
    'if (false) {'

mutant cursor-hides-a-removal replication/metadata/cursor_files.c \
    '.pending = !ended,' \
    '.pending = false,'

mutant share-an-exclusive-lock replication/metadata/lock_table.c \
    'mode == LOCK_SHARED && !lock->exclusive' \
    'mode == LOCK_SHARED'

mutant deposed-holder-appends replication/partition/leader_append.c \
    'produce->fencing_token && produce->fencing_token != sender->fencing_token' \
    'produce->fencing_token && !sender'

mutant pass-a-lock-before-its-lines replication/client/locks/lock_state.c \
    'lock->state->barrier_due |= lock->state->written;' \
    ''

mutant no-grace replication/metadata/apply_locks.c \
    'nodeset_has(holders, id) && metadata->nodes[id]->lock_grace_ms' \
    'nodeset_has(holders, id) && false'

mutant grace-ends-with-the-same-token replication/metadata/apply_locks.c \
    '+= !step->command->format_1;' \
    '+= step->command->type != COMMAND_END_GRACE;'

mutant end-a-grace-that-is-over replication/metadata/apply_locks.c \
    '!node || !node->grace_index || node->grace_index != command->grace_index' \
    '!node'

mutant new-mount-inherits-locks replication/metadata/apply_locks.c \
    'command->type == COMMAND_REGISTER && !step->resumes_mount' \
    'command->type == COMMAND_REGISTER && !step->metadata->nodes[command->origin]->fencing_token'

mutant judge-locks-by-old-metadata replication/client/locks/lock_state.c \
    'runtime->metadata->index < client->locks.saved_index' \
    'false'

mutant pass-on-an-unclaimed-lock-early replication/client/locks/lock_state.c \
    ' && !client->locks.inherited' \
    ''

mutant keep-a-lock-without-an-owner replication/client/locks/saved_locks.c \
    'client->locks.inherited = true;' \
    ''

# Commands through a restart

try_first resume

mutant registration-clears-outcomes replication/metadata/apply.c \
    'if (step->resumes_mount)' \
    'if (false)'

mutant take-a-lost-command-as-applied replication/runtime/saved_commands.c \
    'own->outcomes[record->slot].serial == record->outcome.serial' \
    'own->outcomes[record->slot].serial'

mutant send-a-command-unsaved replication/runtime/proposals.c \
    'ledger_commit(proposal->runtime->proposals.saved.ledger);' \
    ''

mutant serials-begin-again replication/runtime/proposals.c \
    'MAX(proposals->last_serial, own->outcomes[slot].serial)' \
    '1'

# Streams

try_first stream

mutant resume-after-the-cut-batch replication/client/streams/fetcher.c \
    'if (last && formatter_needs_batch(&fetcher->formatter)) {' \
    'if (false) {'

mutant stream-skips-a-removed-file replication/client/streams/fetcher.c \
    'fetcher->gap = MIN(fetcher->gap, MAX(unread, file->start_offset));' \
    'fetcher->gap = NEVER;'

mutant stream-repeats-a-batch replication/client/streams/formatter.c \
    'formatter->offset < from && ' \
    'formatter->offset + 1 < from && '

mutant stream-passes-unread-batches replication/partition/fetch_local.c \
    'MAX(fetch_result_at(result, count)->offset, attempt->local_fetch->fetch.from.end);' \
    'attempt->walk.offset;'

mutant stream-ignores-its-epoch replication/partition/fetch_local.c \
    '!checkable || partition_holds(partition, point)' \
    '!checkable || point.end <= state->leo'

mutant chain-outlasts-a-cut replication/metadata/rotation_chain.c \
    'MIN(file->start_offset, hw)' \
    'MIN(file->start_offset, UINT64_MAX - hw)'

# Membership

try_first members

mutant expel-a-voter replication/metadata/membership.c \
    'return drained(metadata) & ~metadata->voters;' \
    'return drained(metadata);'

mutant feed-an-unrecorded-newcomer replication/node/members.c \
    'peer->linked[LANE_CONTROL] && !metadata->nodes[id]->storage_id' \
    'peer->refused && !metadata->nodes[id]->storage_id'

mutant distrust-newer-nodes replication/node/links.c \
    'identity_check_genuine(node, peer, lane));' \
    '(node->runtime.metadata->nodes[peer] && identity_check_genuine(node, peer, lane)));'

mutant follow-a-stale-plan replication/quorum/quorum_leader.c \
    ' && leader->plan_index >= leader->voters_index' \
    ''

# Slow links

try_first link_scheduler slow_links

mutant shrink-the-isr-under-overload replication/partition/progress.c \
    'return lag_ms > progress->tolerated_lag_ms && unhindered >= progress->min_isr;' \
    'return unhindered > 0;'

mutant wait-for-a-slow-link-for-ever replication/partition/progress.c \
    'unhindered >= progress->min_isr;' \
    'unhindered > progress->replica_count;'

mutant time-out-a-queued-read replication/runtime/rpc.c \
    'moved_ms && moved_ms + READ_STALL_MS > rpc->deadline_ms;' \
    'moved_ms > rpc->deadline_ms;'

mutant ignore-a-partitions-commands replication/runtime/outbox.c \
    'MAX(local->changed_index, runtime->shared_index)' \
    'runtime->shared_index'

mutant blame-the-first-blocked-lane replication/runtime/data_lanes.c \
    'if (count == 1 && (!blocked_ms ||' \
    'if (count == 0 && (!blocked_ms ||'

# Identity and pauses

try_first identity

mutant forget-a-founders-storage replication/node/storage_versions.c \
    'table->peers[peer] = *version;' \
    'if (node->runtime.host.registered) table->peers[peer] = *version;'

mutant ignore-the-revision replication/base/storage_version.c \
    ' && own->revision >= known->revision' \
    ''

mutant announce-an-unsaved-version replication/node/storage_versions.c \
    'own = node->versions.durable;' \
    'own = storage_chain_latest(&node->versions.table.chain);'

mutant advance-unregistered replication/node/storage_versions.c \
    'runtime->host.registered && versions->progress' \
    'versions->progress'

mutant vote-before-identity-check replication/node/identity_check.c \
    'runtime_now(&node->runtime) < identity_check->deadline_ms && awaits_a_peer(node)' \
    'runtime_now(&node->runtime) + OUTAGE_TIMEOUT_MS < identity_check->deadline_ms && awaits_a_peer(node)'

mutant keep-versions-to-oneself replication/node/identity_check.c \
    'if (message->payload.size == 0)' \
    'if (message->payload.size < MIB)'

mutant elect-a-replica-that-lacks-records replication/node/committed_points.c \
    'lacks_committed = true;' \
    'lacks_committed = false;'

mutant unfence-an-earlier-process replication/node/heartbeats.c \
    'peer->incarnation = peer->pause_count = 0;' \
    'peer->pause_count = 0;'

mutant overlook-a-pause replication/runtime/pause.c \
    'return runtime->pause.resumed_ms != 0;' \
    'return false;'

# Restarts and the spool

try_first spool survival resume

mutant new-sequence-after-a-restart replication/client/saved_writes.c \
    'batch->sequence = saved.sequence;' \
    'batch->sequence = 0;'

mutant forget-the-producer replication/client/saved_writes.c \
    '        load_producer(client, value);' \
    '        if (!value) load_producer(client, value);'

mutant take-a-start-for-an-outage replication/client/leader_probe.c \
    'lacking && leader && !has_met(runtime, leader)' \
    'false'

mutant take-a-write-again replication/client/appender.c \
    'if (appender_has_write(appender, unique)) {' \
    'if (appender_has_write(appender, unique) && !bytes.size) {'

mutant trust-a-damaged-ledger replication/client/saved_writes.c \
    'value->bytes.size != size : ledger_damaged_bytes(ledger) > 0' \
    'value->bytes.size != size : false'

mutant store-a-whole-overlap replication/partition/leader_append.c \
    'size_t known = first <= last_sequence ? last_sequence + 1 - first : 0;' \
    'size_t known = first + last_sequence == 0;'

mutant take-from-a-forgotten-producer replication/partition/leader_append.c \
    'return ERROR_UNKNOWN_PRODUCER;' \
    'return ERROR_NONE;'

mutant send-runs-together replication/client/producer.c \
    'batch->run != producer->queue->run || ' \
    ''

mutant keep-an-uncommitted-record replication/client/spool/spool_load.c \
    'return name->serial == serial ? size : 0;' \
    'return NEVER;'

mutant never-sync-the-spool replication/client/spool/spool_files.c \
    'start_job(spool, spool->delivered < spool->ticked_end);' \
    'start_job(spool, false);'

mutant delete-unflushed-lines replication/partition/leader_append.c \
    'awaits_flush(produce), &reply);' \
    'false, &reply);'

mutant split-a-line-that-waits replication/client/appender_flush.c \
    'appender->blocked_count || ' \
    ''

mutant overtake-the-spool replication/client/appender_send.c \
    'return !spool_may_be_bypassed(client_of(appender),' \
    'return false && !spool_may_be_bypassed(client_of(appender),'


mutant hand-over-while-lines-cross replication/partition/leader.c \
    'MAX(since_ms, partition->host->saturated_ms[partition->leadership.successor]);' \
    'leader->successor_ms;'

mutant window-awaits-no-echo replication/runtime/link_window.h \
    'return window->echoed < window->marked && ' \
    'return window->bytes && '

# Slow disks

try_first slow_disk

mutant drop-a-burst-of-entries replication/runtime/outbox.c \
    'MAX(RAFT_BACKLOG_TURNS * link.capacity, RAFT_BACKLOG_BYTES_MIN)' \
    'RAFT_BACKLOG_TURNS * link.capacity'

mutant no-allowance-for-disks replication/runtime/peers.c \
    'return SYNCS_IN_A_ROW * sync_ms;' \
    'return 0 * sync_ms;'

mutant hung-disk-is-only-slow replication/node/disk_watch.c \
    'own->disk_hung = is_hung(runtime, pace);' \
    'own->disk_hung = is_hung(runtime, pace) && false;'

mutant quorum-speaks-before-its-sync replication/quorum/raft_driver.c \
    'if (driver->holding && !event.problem) {' \
    'if (false) {'

mutant vote-is-not-stored replication/quorum/quorum_store.c \
    'store->vote_staged = true;' \
    ''

# The retention lock

try_first rotation

mutant shorten-a-locked-retention replication/metadata/apply_namespace.c \
    'kept_ms(&after) < kept_ms(before)' \
    'kept_ms(&after) < MIN(kept_ms(before), 1)'

# Clients

try_first fleet intruder sessions

mutant serve-a-client-without-the-right replication/node/client_requests.c \
    'if (!(rights & dispatch_rights(message->type)))' \
    'if (false)'

mutant apply-a-command-without-the-right replication/metadata/rights.c \
    'if (!(rights & table[command->type].rights))' \
    'if (false)'

mutant believe-who-a-client-says-it-is replication/node/client_requests.c \
    'stamp(runtime, link, &command);' \
    'if (!command.client || command.client == link->client) stamp(runtime, link, &command);'

mutant forget-requests-only-with-the-link replication/node/gateway.c \
    'forget_requests(node, link);
    if (refusal)' \
    'if (refusal)'

mutant deny-a-write-that-is-stored replication/client/appender.c \
    'error == ERROR_DENIED && appender_may_be_stored(appender)' \
    'false'

mutant spool-forgets-a-hidden-file replication/client/spool/spool_state.c \
    'stream->sequence = spool->client->spools.forgotten_sequence;' \
    ''

mutant view-misses-a-change-of-voters replication/node/metadata_listener.c \
    'else if (voters) /* To a client' \
    'else if (false) /* To a client'

mutant share-producer-ids-among-clients replication/partition/leader_append.c \
    'return message->client ? producer_id_of_client(message->client, id) : id;' \
    'return id;'

mutant show-a-client-every-partition replication/metadata/snapshot.c \
    'return !viewer || rights_on(viewer, partition);' \
    'return !viewer || partition;'

mutant let-a-client-fill-a-turn replication/node/client_turns.c \
    'if (share->work >= TURN_WORK || (appends' \
    'if ((appends'

mutant let-a-client-outrun-the-disks replication/node/client_turns.c \
    'return share->window_bytes >= CLIENT_WINDOW_BYTES;' \
    'return share->window_bytes == SIZE_MAX;'

mutant keep-an-ended-producer replication/log/summary.c \
    'producer->ended = true;' \
    ''

mutant forget-a-silent-producer replication/node/ended_producers.c \
    'struct codec codec = codec_decoder(command->producers);' \
    'struct codec codec = codec_decoder(command->producers);
    if (runtime->partitions && runtime->partitions->partition.log)
        log_forget_producer(runtime->partitions->partition.log, command->target,
                            producer_id_of_client(command->target, command->mount_id));'

# Forwarding

try_first forwarding

mutant never-forward replication/node/forwarding.c \
    'forwarding->wanted = wanted;' \
    'forwarding->wanted = 0;'

mutant relay-believes-a-client replication/node/relay.c \
    'onward.forward.client = link->client;' \
    'onward.forward.client = request->forward.client ? request->forward.client : link->client;'

mutant take-a-client-for-a-relay replication/node/forwarding.c \
    'target == runtime->host.self && !client_links_is_peer(from)' \
    'target == runtime->host.self'

mutant tunnel-in-a-tunnel replication/node/forwarding.c \
    'if (is_forwarded(node, from, message_lane(message->type)))' \
    'if (false)'

mutant copy-displaces-a-forwarded-node replication/node/forwarding.c \
    'if (has_rival(node, event->peer, &event->chain)) {' \
    'if (false) {'

mutant tunnel-without-a-window replication/runtime/tunnel.c \
    'tunnel->received + message->payload.size <= tunnel->told + TUNNEL_WINDOW_BYTES &&' \
    ''

mutant tunnel-with-a-gap replication/runtime/tunnel.c \
    'forward->position == tunnel->received &&' \
    ''

mutant tunnel-outlives-its-link replication/runtime/tunnel.c \
    'if (tunnel->key.lane == lane)' \
    'if (tunnel->key.lane > lane)'

# Automatic moves

try_first self_repair

mutant chosen-replicas-grow replication/metadata/apply_namespace.c \
    'command->replica_count ? 0 : leadership->replica_count' \
    'leadership->replica_count'

mutant growth-overrules-the-minimum replication/metadata/move.c \
    '!partition->leadership.automatic.keeps_min_isr &&' \
    ''

mutant any-start-adds-replicas replication/metadata/apply_leadership.c \
    'node->awaited && !node->witness' \
    '!node->witness'

mutant replace-without-waiting replication/replica/self_repair.c \
    'since_ms + replace_ms' \
    'since_ms'

mutant replica-on-a-witness replication/metadata/automatic_move.c \
    'return metadata_hosts(metadata) & metadata->live' \
    'return metadata_staying(metadata) & metadata->live'

mutant room-promised-twice replication/metadata/automatic_move.c \
    'load->bytes[move->newcomer] + move->bytes' \
    '0 * load->count + move->bytes'

mutant room-told-late replication/replica/disk_space.c \
    'peers_send_heartbeats(manager->runtime);' \
    '(void)0;'

mutant moves-without-bound replication/metadata/automatic_move.c \
    'load->count < MOVES_AT_ONCE' \
    'load->count < PARTITIONS_MAX'

# The scrub and quotas

try_first scrub quota

mutant scrub-forgets-its-place replication/replica/scrub_file.c \
    'if (periodic->fd >= 0)' \
    'if (periodic->fd >= 0 && !periodic->bookmark.partition)'

mutant quota-ignores-the-batch replication/partition/leader_append.c \
    'log_file_bytes(partition->log) + size > quota' \
    'log_file_bytes(partition->log) > quota'

mutant quota-outlasts-a-removal replication/client/client_partition.c \
    'producer_retry_quota(&partition->producer);' \
    ''

# Imports

try_first import

mutant import-stores-a-repeat replication/partition/leader_import.c \
    'if (end.end <= leader->progress.leo)' \
    'if (end.end < leader->progress.leo)'

mutant import-fills-a-lost-tail replication/partition/leader_import.c \
    ' && request->position <= leader->progress.leo' \
    ''

mutant import-answers-before-the-commit replication/partition/leader_import.c \
    'MIN(request->point.end, leo)' \
    '0'

mutant import-joins-two-histories replication/partition/leader_import.c \
    'agrees(leader, end) ? ERROR_NONE : ERROR_LACKING' \
    'agrees(leader, end) ? ERROR_NONE : ERROR_NONE'

mutant import-after-the-release replication/partition/leader_import.c \
    'import_takes_steps(import->state) ? ERROR_NONE : ERROR_DENIED' \
    'ERROR_NONE'

mutant mirror-takes-writers replication/partition/leader_append.c \
    'if (leader->partition->importing)' \
    'if (false)'

# Slow is not dead

try_first slow_links slow_disk identity

mutant time-out-behind-a-backlog replication/partition/leader_append.c \
    'progress_awaits_link(&leader->progress, now_ms);' \
    'false;'

mutant wait-for-a-stuck-leader replication/client/producer.c \
    'error == ERROR_NONE && !producer->backoff.delay_ms' \
    '!producer->backoff.delay_ms'

mutant drop-raft-during-identity-check replication/node/links.c \
    'handle_held(node, id);' \
    '(void)handle_held;'
