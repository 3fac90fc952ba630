/* Rows are added one by one, each along a shortest augmenting path, as in the method of Jonker and
 * Volgenant. Every column has a price, and every row keeps the offer that leaves it the most after
 * that price. The search only visits the columns that it can reach, so a row with no rival costs
 * one look at its offers. */
#include "kernels/track/assignment.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    double price;
    int32_t owner;
    float owner_gain;

    /* Of the search: the least loss with which the new row's chain of moves gets this column, and
     * the last move of that chain. */
    double loss;
    int32_t taker;
    float taker_gain;
    bool is_settled;
} column;

struct sono_assignment {
    column *columns;
    int32_t *reached;
    size_t n_reached;
};

sono_status sono_assignment_create(sono_assignment **out, size_t max_columns, sono_error *err)
{
    sono_assignment *a = *out = calloc(1, sizeof *a);
    if (!a)
        return sono_fail_memory(err);
    a->columns = calloc(max_columns, sizeof *a->columns);
    a->reached = calloc(max_columns, sizeof *a->reached);
    return a->columns && a->reached ? SONO_OK : sono_fail_memory(err);
}

void sono_assignment_destroy(sono_assignment **assignment)
{
    if (!*assignment)
        return;
    free((*assignment)->columns);
    free((*assignment)->reached);
    free(*assignment);
    *assignment = NULL;
}

/* `loss` is that of the chain up to this row, were the row to go without a column. */
static void reach_from(sono_assignment *a, const sono_assignment_row *rows, int32_t row,
                       double loss)
{
    for (const sono_offer *o = rows[row].offers; o < rows[row].offers + rows[row].n_offers; o++) {
        column *c = &a->columns[o->column];
        double through = loss + c->price - o->gain;
        if (c->is_settled || through >= c->loss)
            continue;
        if (c->loss == INFINITY)
            a->reached[a->n_reached++] = o->column;
        c->loss = through;
        c->taker = row;
        c->taker_gain = o->gain;
    }
}

/* The unsettled column with the least loss, if that is under `limit`; otherwise -1. */
static int32_t find_nearest(const sono_assignment *a, double limit)
{
    int32_t nearest = -1;
    for (size_t i = 0; i < a->n_reached; i++) {
        const column *c = &a->columns[a->reached[i]];
        if (!c->is_settled && c->loss < limit) {
            limit = c->loss;
            nearest = a->reached[i];
        }
    }
    return nearest;
}

static void add_row(sono_assignment *a, sono_assignment_row *rows, int32_t row)
{
    /* The chain ends at a free column, or with a row that gives its column up. */
    double least_loss = 0;
    int32_t end = -1;
    rows[row].column = -1;
    a->n_reached = 0;
    reach_from(a, rows, row, 0);
    for (int32_t next; (next = find_nearest(a, least_loss)) >= 0;) {
        column *c = &a->columns[next];
        double loss = c->owner < 0 ? c->loss : c->loss + c->owner_gain - c->price;
        c->is_settled = true;
        if (loss < least_loss) {
            least_loss = loss;
            end = next;
        }
        if (c->owner < 0)
            break;
        reach_from(a, rows, c->owner, loss);
    }
    if (end >= 0 && a->columns[end].owner >= 0)
        rows[a->columns[end].owner].column = -1;
    while (end >= 0) {
        column *c = &a->columns[end];
        int32_t left = rows[c->taker].column;
        rows[c->taker].column = end;
        c->owner = c->taker;
        c->owner_gain = c->taker_gain;
        end = left;
    }
    for (size_t i = 0; i < a->n_reached; i++) {
        column *c = &a->columns[a->reached[i]];
        c->price += c->is_settled ? fmax(least_loss - c->loss, 0) : 0;
        c->loss = INFINITY;
        c->is_settled = false;
    }
}

void sono_assignment_solve(sono_assignment *a, sono_assignment_row *rows, size_t n_rows,
                           size_t n_columns)
{
    for (size_t i = 0; i < n_columns; i++)
        a->columns[i] = (column){.owner = -1, .loss = INFINITY};
    for (size_t row = 0; row < n_rows; row++)
        add_row(a, rows, (int32_t)row);
}
