/* Registers this start of the node with the controller, as a new incarnation. node.c steps it. */
#pragma once

struct node;

void registration_step(struct node *node);
