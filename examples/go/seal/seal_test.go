package seal

import (
	"encoding/json"
	"os"
	"regexp"
	"testing"
)

func TestVector(t *testing.T) {
	page, err := os.ReadFile("../../../docs/sealing.md")
	if err != nil {
		t.Fatal(err)
	}
	var vector struct{ Key, Kid, Data, Sealed string }
	if err := json.Unmarshal(regexp.MustCompile("(?s)```json(.*?)```").FindSubmatch(page)[1], &vector); err != nil {
		t.Fatal(err)
	}

	key, err := FirstKey(vector.Key)
	if err != nil || key.ID() != vector.Kid {
		t.Fatalf("the key's ID is %s, with error %v", key.ID(), err)
	}
	if data, err := key.Open(vector.Sealed); err != nil || string(data) != vector.Data {
		t.Fatalf("it opens as %q, with error %v", data, err)
	}
}
