/* A dataset's type, shape and storage, and the values that the store cannot read for itself. */
#include <string.h>
#include <strings.h>

#include "formats/containers/hdf5/child.h"

enum { FILTER_BLOSC = 32001 };

/* What is asked of a dataset while it is examined. */
typedef struct {
    hid_t dataset, creation, space, type, memory_type;
    const char *member; /* the only one to read of a compound; or NULL */
    sono_hdf5_dataset_info info;
} examination;

/* As in sono_scalar. The kind is 0 for a type that is no number. */
typedef struct {
    char kind;
    size_t bytes;
} scalar;

static sono_status check_creation(hid_t creation, sono_error *err)
{
    if (creation < 0)
        return sono_hdf5_fail(err, "is damaged");
    bool is_virtual = H5Pget_layout(creation) == H5D_VIRTUAL;
    bool is_external = H5Pget_external_count(creation) != 0;
    if (is_virtual || is_external)
        return sono_refuse(err, NULL, "%s, and sonopipe opens no file that another names",
                           is_virtual ? "is a virtual dataset" : "has external storage");
    return SONO_OK;
}

sono_status check_local(hid_t dataset, sono_error *err)
{
    hid_t creation = H5Dget_create_plist(dataset);
    sono_status status = check_creation(creation, err);
    H5Pclose(creation);
    return status;
}

static scalar find_scalar(hid_t type)
{
    size_t bytes = H5Tget_size(type);
    if (H5Tget_class(type) == H5T_FLOAT)
        return (scalar){'f', bytes <= 4 ? 4 : 8};
    if (H5Tget_class(type) == H5T_INTEGER && (bytes == 1 || bytes == 2 || bytes == 4 || bytes == 8))
        return (scalar){H5Tget_sign(type) == H5T_SGN_NONE ? 'u' : 'i', bytes};
    return (scalar){0};
}

static hid_t native_type(scalar s)
{
    bool is_signed = s.kind == 'i';
    if (s.kind == 'f')
        return s.bytes == 4 ? H5T_NATIVE_FLOAT : H5T_NATIVE_DOUBLE;
    switch (s.bytes) {
    case 1: return is_signed ? H5T_NATIVE_INT8 : H5T_NATIVE_UINT8;
    case 2: return is_signed ? H5T_NATIVE_INT16 : H5T_NATIVE_UINT16;
    case 4: return is_signed ? H5T_NATIVE_INT32 : H5T_NATIVE_UINT32;
    default: return is_signed ? H5T_NATIVE_INT64 : H5T_NATIVE_UINT64;
    }
}

/* Which of two members is the real part, or -1 if they are not the parts of a complex number. */
static int find_real_member(char *const names[2])
{
    static const char *const spellings[][2] = {
        {"r", "i"}, {"real", "imag"}, {"re", "im"}, {"i", "q"}};
    for (size_t i = 0; names[0] && names[1] && i < SONO_COUNT(spellings); i++)
        for (int real = 0; real < 2; real++)
            if (strcasecmp(names[real], spellings[i][0]) == 0 &&
                strcasecmp(names[1 - real], spellings[i][1]) == 0)
                return real;
    return -1;
}

static scalar examine_pair(examination *x)
{
    char *names[2];
    scalar parts[2], found = {0};
    for (unsigned i = 0; i < 2; i++) {
        hid_t member = H5Tget_member_type(x->type, i);
        names[i] = H5Tget_member_name(x->type, i);
        parts[i] = find_scalar(member);
        H5Tclose(member);
    }
    int real = find_real_member(names);
    if (real >= 0 && parts[0].kind && parts[0].kind == parts[1].kind &&
        parts[0].bytes == parts[1].bytes) {
        found = parts[0];
        x->memory_type = H5Tcreate(H5T_COMPOUND, 2 * found.bytes);
        H5Tinsert(x->memory_type, names[real], 0, native_type(found));
        H5Tinsert(x->memory_type, names[1 - real], found.bytes, native_type(found));
    }
    H5free_memory(names[0]);
    H5free_memory(names[1]);
    return found;
}

/* As h5py stores NumPy's. */
static bool is_boolean(hid_t type)
{
    return H5Tget_class(type) == H5T_ENUM && H5Tget_size(type) == 1 && H5Tget_nmembers(type) == 2 &&
           H5Tget_member_index(type, "TRUE") >= 0;
}

static scalar examine_member(examination *x)
{
    int index =
        H5Tget_class(x->type) == H5T_COMPOUND ? H5Tget_member_index(x->type, x->member) : -1;
    if (index < 0)
        return (scalar){0};
    hid_t member = H5Tget_member_type(x->type, (unsigned)index);
    scalar found = find_scalar(member);
    H5Tclose(member);
    if (found.kind) {
        x->memory_type = H5Tcreate(H5T_COMPOUND, found.bytes);
        H5Tinsert(x->memory_type, x->member, 0, native_type(found));
    }
    return found;
}

static sono_status examine_type(examination *x, sono_error *err)
{
    x->info.is_complex =
        !x->member && H5Tget_class(x->type) == H5T_COMPOUND && H5Tget_nmembers(x->type) == 2;
    scalar found = x->member             ? examine_member(x)
                   : x->info.is_complex  ? examine_pair(x)
                   : is_boolean(x->type) ? (scalar){'u', 1}
                                         : find_scalar(x->type);
    if (!found.kind)
        return sono_refuse(err, NULL, "does not hold real or complex numbers");
    if (!x->info.is_complex && !x->member)
        x->memory_type = H5Tcopy(native_type(found));
    x->info.scalar_kind = (unsigned char)found.kind;
    x->info.scalar_bytes = found.bytes;
    x->info.is_member = x->member != NULL;
    x->info.stored_value_bytes = H5Tget_size(x->type);
    return SONO_OK;
}

static sono_status examine_shape(examination *x, sono_error *err)
{
    hsize_t shape[SONO_LAZY_MAX_RANK] = {H5Sget_simple_extent_type(x->space) == H5S_SCALAR};
    hsize_t chunk[SONO_LAZY_MAX_RANK] = {0};
    int rank = H5Sget_simple_extent_ndims(x->space);
    if (rank < 0 || rank > SONO_LAZY_MAX_RANK)
        return sono_refuse(err, NULL, "has more than %d axes", SONO_LAZY_MAX_RANK);
    H5Sget_simple_extent_dims(x->space, shape, NULL);
    if (H5Pget_layout(x->creation) == H5D_CHUNKED &&
        H5Pget_chunk(x->creation, SONO_LAZY_MAX_RANK, chunk) != rank)
        return sono_refuse(err, NULL, "is damaged: its chunks do not fit its shape");
    x->info.rank = (size_t)SONO_MAX(rank, 1);
    for (size_t i = 0; i < x->info.rank; i++) {
        x->info.shape[i] = shape[i];
        x->info.chunk[i] = chunk[i];
    }
    return SONO_OK;
}

static sono_status check_filters(const examination *x, sono_error *err)
{
    for (int i = 0; i < H5Pget_nfilters(x->creation); i++) {
        char name[40] = "";
        H5Z_filter_t filter =
            H5Pget_filter2(x->creation, (unsigned)i, NULL, NULL, NULL, sizeof name, name, NULL);
        if (H5Zfilter_avail(filter) <= 0)
            return sono_refuse(err, NULL,
                               "is compressed with filter %d (%.39s), which this HDF5 "
                               "library lacks",
                               filter, name);
    }
    return SONO_OK;
}

static sono_chunk_codec find_codec(hid_t creation, size_t value_bytes)
{
    int n = H5Pget_nfilters(creation);
    unsigned options = 0, shuffled_bytes = 0;
    size_t n_values = 1;
    if (n < 0 || n > 2 || H5Pget_layout(creation) != H5D_CHUNKED ||
        H5Pget_chunk_opts(creation, &options) < 0 || options)
        return SONO_CODEC_OTHER;
    if (n == 0)
        return SONO_CODEC_NONE;
    H5Z_filter_t first =
        H5Pget_filter2(creation, 0, NULL, &n_values, &shuffled_bytes, 0, NULL, NULL);
    if (n == 1)
        return first == FILTER_BLOSC         ? SONO_CODEC_BLOSC
               : first == H5Z_FILTER_DEFLATE ? SONO_CODEC_GZIP
                                             : SONO_CODEC_OTHER;
    H5Z_filter_t second = H5Pget_filter2(creation, 1, NULL, NULL, NULL, 0, NULL, NULL);
    return first == H5Z_FILTER_SHUFFLE && shuffled_bytes == value_bytes &&
                   second == H5Z_FILTER_DEFLATE
               ? SONO_CODEC_SHUFFLED_GZIP
               : SONO_CODEC_OTHER;
}

/* A few values go with the description, which saves a request for each of a struct's fields. */
static bool read_if_small(examination *x)
{
    double bytes =
        (double)H5Sget_simple_extent_npoints(x->space) * (double)H5Tget_size(x->memory_type);
    if (x->info.chunk[0] || bytes < 0 || bytes > sizeof x->info.values ||
        H5Dread(x->dataset, x->memory_type, H5S_ALL, H5S_ALL, H5P_DEFAULT, x->info.values) < 0)
        return false;
    x->info.small_bytes = (uint64_t)bytes;
    return true;
}

static sono_status examine(examination *x, sono_error *err)
{
    sono_hdf5_dataset_info *info = &x->info;
    SONO_TRY(examine_type(x, err));
    SONO_TRY(examine_shape(x, err));
    bool is_native = H5Tequal(x->type, x->memory_type) > 0;
    info->codec = is_native ? find_codec(x->creation, H5Tget_size(x->type)) : SONO_CODEC_OTHER;
    if (info->codec == SONO_CODEC_OTHER)
        SONO_TRY(check_filters(x, err));
    info->has_filters = H5Pget_nfilters(x->creation) != 0;
    hsize_t n_chunks = 0;
    if (info->chunk[0])
        info->n_stored_chunks =
            H5Dget_num_chunks(x->dataset, x->space, &n_chunks) < 0 ? SONO_HDF5_UNKNOWN : n_chunks;
    watchdog_note_progress();
    info->stored_bytes = info->chunk[0] && info->has_filters ? 0 : H5Dget_storage_size(x->dataset);
    haddr_t offset = is_native ? H5Dget_offset(x->dataset) : HADDR_UNDEF;
    if (offset != HADDR_UNDEF) {
        info->offset = offset;
    } else if (!read_if_small(x)) {
        H5Iinc_ref(info->dataset = x->dataset);
        H5Iinc_ref(info->memory_type = x->memory_type);
    }
    return SONO_OK;
}

static sono_status describe(child *c, hid_t object, const char *member, sono_error *err)
{
    examination x = {.dataset = object,
                     .member = member,
                     .memory_type = H5I_INVALID_HID,
                     .info = {.is_text = is_matlab_text(object), .offset = SONO_HDF5_UNKNOWN}};
    if (H5Iget_type(object) != H5I_DATASET)
        return sono_refuse(err, NULL, "is not an array of numbers");
    /* MATLAB stores the shape of an empty array in place of its values. */
    if (H5Aexists(object, "MATLAB_empty") > 0) {
        x.info.scalar_kind = 'f';
        x.info.scalar_bytes = x.info.stored_value_bytes = sizeof(double);
        x.info.rank = 2;
        return reply_add(c, &x.info, sizeof x.info, err);
    }
    x.creation = H5Dget_create_plist(object);
    sono_status status = check_creation(x.creation, err);
    if (status == SONO_OK) {
        x.space = H5Dget_space(object);
        x.type = H5Dget_type(object);
        status = examine(&x, err);
        H5Tclose(x.memory_type);
        H5Tclose(x.type);
        H5Sclose(x.space);
    }
    H5Pclose(x.creation);
    return status == SONO_OK ? reply_add(c, &x.info, sizeof x.info, err) : status;
}

sono_status open_dataset(child *c, sono_error *err)
{
    hobj_ref_t address = c->request.address;
    hid_t object = H5Rdereference2(c->file, H5P_DEFAULT, H5R_OBJECT, &address);
    c->met_external_link = false;
    const char *name = c->texts[0];
    bool is_in_group = object >= 0 && name && H5Iget_type(object) != H5I_DATASET;
    hid_t member = is_in_group ? H5Oopen(object, name, c->links) : object;
    sono_status status = member >= 0 ? describe(c, member, is_in_group ? NULL : name, err)
                         : c->met_external_link ? sono_refuse(err, NULL, "has an external link")
                                                : sono_hdf5_fail(err, "is damaged");
    if (member != object)
        H5Oclose(member);
    H5Oclose(object);
    return status;
}

sono_status close_dataset(child *c, sono_error *err)
{
    (void)err;
    H5Tclose(c->request.memory_type);
    H5Dclose(c->request.dataset);
    return SONO_OK;
}

sono_status describe_datasets(child *c, sono_error *err)
{
    sono_hdf5_request *r = &c->request;
    sono_hdf5_dataset_info info;
    for (size_t i = 0; i < r->count; i++) {
        size_t start = c->reply_bytes;
        r->address = r->addresses[i];
        if (open_dataset(c, err) != SONO_OK)
            break;
        memcpy(&info, c->reply + start, sizeof info);
        if (info.dataset) {
            r->dataset = info.dataset;
            r->memory_type = info.memory_type;
            c->reply_bytes = start;
            return close_dataset(c, err);
        }
    }
    return SONO_OK;
}

/* Of a dataset that has been examined before. Its info has only the shape and the chunk. */
static sono_status recall_shape(sono_hdf5_dataset_info *out, hid_t dataset, sono_error *err)
{
    examination x = {.creation = H5Dget_create_plist(dataset), .space = H5Dget_space(dataset)};
    sono_status status = examine_shape(&x, err);
    H5Sclose(x.space);
    H5Pclose(x.creation);
    *out = x.info;
    return status;
}

/* Damage is reported only when the chunk that it affects is the one that is needed now. */
sono_status locate_chunks(child *c, sono_error *err)
{
    const sono_hdf5_request *r = &c->request;
    sono_hdf5_dataset_info info;
    SONO_TRY(recall_shape(&info, r->dataset, err));
    for (size_t chunk = r->first; chunk < r->first + r->count; chunk++) {
        hsize_t origin[SONO_LAZY_MAX_RANK] = {0};
        for (size_t i = info.rank, rest = chunk; i--;) {
            size_t n_along = sono_ceil_div(info.shape[i], info.chunk[i]);
            origin[i] = rest % n_along * info.chunk[i];
            rest /= n_along;
        }
        sono_hdf5_chunk place;
        if (locate_chunk(&place, r->dataset, origin, err) != SONO_OK)
            return chunk == r->first ? err->status : SONO_OK;
        SONO_TRY(reply_add(c, &place, sizeof place, err));
        watchdog_note_progress();
    }
    return SONO_OK;
}

sono_status read_values(child *c, sono_error *err)
{
    /* Generous times for the slowest filters and conversions, and for planning a chunk's read. */
    const double byte_cpu_s = 100e-9, chunk_cpu_s = 100e-6;
    const sono_hdf5_request *r = &c->request;
    sono_hdf5_dataset_info info;
    hsize_t start[SONO_LAZY_MAX_RANK] = {0}, count[SONO_LAZY_MAX_RANK] = {0};
    size_t n_values = 1;
    double n_chunks = 1, n_in_chunk = 1;
    SONO_TRY(recall_shape(&info, r->dataset, err));
    for (size_t i = 0; i < info.rank; i++) {
        start[i] = r->box.first[i];
        n_values *= count[i] = r->box.count[i];
        n_chunks *= info.chunk[i] ? (double)sono_ceil_div(count[i], info.chunk[i]) : 1;
        n_in_chunk *= (double)info.chunk[i];
    }
    double value_cpu_s = byte_cpu_s * (double)SONO_MAX(H5Tget_size(r->memory_type), (size_t)2);
    watchdog_allow(((double)n_values + n_in_chunk) * value_cpu_s + n_chunks * chunk_cpu_s);
    void *to = reply_extend(c, n_values * H5Tget_size(r->memory_type));
    if (!to)
        return sono_fail_memory(err);
    hid_t stored = H5Dget_space(r->dataset);
    hid_t wanted = H5Screate_simple((int)info.rank, count, NULL);
    bool ok = (H5Sget_simple_extent_type(stored) == H5S_SCALAR ||
               H5Sselect_hyperslab(stored, H5S_SELECT_SET, start, NULL, count, NULL) >= 0) &&
              H5Dread(r->dataset, r->memory_type, wanted, stored, H5P_DEFAULT, to) >= 0;
    sono_status status = ok ? SONO_OK : sono_hdf5_fail(err, "the file is damaged");
    H5Sclose(wanted);
    H5Sclose(stored);
    return status;
}
