/* Registers this start of the node with the controller. The metadata listener begins that. */
#pragma once

struct node;

void registration_begin(struct node *node);
