package pgstore

import (
	"encoding/binary"
	"encoding/hex"

	"github.com/jackc/pgx/v5/pgtype"
)

// textArray returns one field of each item, as the text of a bytea array.
func textArray[Item any, Field string | []byte](items []Item, field func(Item) Field) string {
	text := []byte{'{'}
	for i, item := range items {
		if i > 0 {
			text = append(text, ',')
		}
		text = hex.AppendEncode(append(text, `\\x`...), []byte(field(item)))
	}
	return string(append(text, '}'))
}

// encodedArray is a bytea array in PostgreSQL's binary form. pgx's own encoder
// grows its buffer element by element, which would be a quarter of all that a job allocates.
type encodedArray struct{ bytes []byte }

// binaryArray returns one field of each item, for a connection that has had [registerArrays].
func binaryArray[Item any, Field string | []byte](items []Item, field func(Item) Field) encodedArray {
	const dimensions, hasNulls, lowerBound = 1, 0, 1
	header := [...]uint32{dimensions, hasNulls, pgtype.ByteaOID, uint32(len(items)), lowerBound}
	size := 4 * (len(header) + len(items))
	for _, item := range items {
		size += len(field(item))
	}
	bytes := make([]byte, 0, size)
	for _, n := range header {
		bytes = binary.BigEndian.AppendUint32(bytes, n)
	}
	for _, item := range items {
		value := field(item)
		bytes = append(binary.BigEndian.AppendUint32(bytes, uint32(len(value))), value...)
	}
	return encodedArray{bytes}
}

func registerArrays(types *pgtype.Map) {
	element := &pgtype.Type{Name: "bytea", OID: pgtype.ByteaOID, Codec: pgtype.ByteaCodec{}}
	types.RegisterType(&pgtype.Type{Name: "_bytea", OID: pgtype.ByteaArrayOID, Codec: arrayCodec{&pgtype.ArrayCodec{ElementType: element}}})
}

// arrayCodec is pgx's, but passes an encodedArray on as it is.
type arrayCodec struct{ pgtype.Codec }

func (c arrayCodec) PlanEncode(types *pgtype.Map, oid uint32, format int16, value any) pgtype.EncodePlan {
	if _, ok := value.(encodedArray); ok && format == pgtype.BinaryFormatCode {
		return c
	}
	return c.Codec.PlanEncode(types, oid, format, value)
}

func (arrayCodec) Encode(value any, buffer []byte) ([]byte, error) {
	return append(buffer, value.(encodedArray).bytes...), nil
}
