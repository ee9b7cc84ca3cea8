#include "tests/sim/keeper.h"

#include <sys/mman.h>
#include <unistd.h>
#include <utlist.h>

#include "tests/sim/client.h"

static void freeze(void *ledger)
{
    ledger_freeze(ledger);
}

void sim_keeper_hold(struct machine *machine, struct descriptor *descriptor,
                     void (*resume)(struct descriptor *descriptor))
{
    if (!machine->keeper.holding)
        return;
    *descriptor = (struct descriptor){.resume = resume, .machine = machine};
    DL_APPEND(machine->keeper.descriptors, descriptor);
}

void sim_keeper_let_go(struct descriptor *descriptor)
{
    if (descriptor->machine)
        DL_DELETE(descriptor->machine->keeper.descriptors, descriptor);
    descriptor->machine = NULL;
}

void sim_keeper_begin(struct machine *machine)
{
    struct sim_keeper *keeper = &machine->keeper;
    if (!keeper->holding && !keeper->wanted)
        return;
    if (!keeper->holding)
        keeper->fd = memfd_create("ledger", MFD_CLOEXEC);
    keeper->holding = true;

    struct problem problem;
    REQUIRE(machine->world, ledger_open(keeper->fd, &keeper->ledger, &problem) == 0, "%s",
            problem.cause);
    machine->disk->on_death = freeze;
    machine->disk->death_context = keeper->ledger;
}

void sim_keeper_resume(struct machine *machine)
{
    if (!machine->keeper.holding)
        return;
    clients_resume(machine->world, machine->id);
    struct descriptor *descriptor;
    struct descriptor *next;
    DL_FOREACH_SAFE(machine->keeper.descriptors, descriptor, next)
        descriptor->resume(descriptor);
    client_resumed(node_client(machine->node));
}

void sim_keeper_end(struct machine *machine)
{
    machine->disk->on_death = NULL;
    ledger_close(machine->keeper.ledger);
    machine->keeper.ledger = NULL;
}

void sim_keeper_give_up(struct machine *machine)
{
    assert(!machine->node);
    if (machine->keeper.holding)
        close(machine->keeper.fd);
    machine->keeper.holding = false;
    while (machine->keeper.descriptors)
        sim_keeper_let_go(machine->keeper.descriptors);
    clients_orphan(machine->world, machine->id);
}
