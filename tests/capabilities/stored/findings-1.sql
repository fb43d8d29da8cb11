-- A findings cache in format 1, which every later release must open.
PRAGMA user_version = 1;
CREATE TABLE findings (provider TEXT, model TEXT, findings TEXT, PRIMARY KEY (provider, model));
INSERT INTO findings VALUES ('acme:fake', 'model', '[
  {"protocol": "in-process", "capability": "chat", "support": "supported",
   "evidence": "it answered", "date": "2027-01-02",
   "basis": {"endpoint": "http://127.0.0.1:1", "resolved_model": "m2", "plugin_version": "0.1.0",
             "manifest_digest": "sha256:00"},
   "drift": []},
  {"protocol": "in-process", "capability": "strict_schema", "support": "unsupported",
   "evidence": "the server accepted a schema and did not enforce it", "date": "2027-01-01",
   "basis": {"endpoint": "http://127.0.0.1:1", "resolved_model": "m1", "plugin_version": null,
             "manifest_digest": "sha256:00"},
   "drift": [{"what": "resolved_model", "was": "m1", "now": "m2"}]}
]');
