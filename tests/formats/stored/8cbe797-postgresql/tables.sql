SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.sagas_archive_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.sagas_barrier (
    key character varying(255) NOT NULL,
    state character varying(16) NOT NULL,
    args_digest character varying(64),
    do_key character varying(255),
    outcome text,
    undone_by character varying(255),
    fence integer,
    changed_at timestamp with time zone NOT NULL
);
CREATE TABLE public.sagas_barrier_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.sagas_commits (
    namespace character varying NOT NULL COLLATE pg_catalog."C",
    run_id character varying NOT NULL COLLATE pg_catalog."C",
    number integer NOT NULL,
    entry text NOT NULL
);
CREATE TABLE public.sagas_events (
    namespace character varying NOT NULL COLLATE pg_catalog."C",
    run_id character varying NOT NULL COLLATE pg_catalog."C",
    version integer NOT NULL,
    at timestamp with time zone NOT NULL,
    type character varying NOT NULL COLLATE pg_catalog."C",
    step_id character varying COLLATE pg_catalog."C",
    operation character varying COLLATE pg_catalog."C",
    data text NOT NULL
);
CREATE TABLE public.sagas_outbox (
    id bigint NOT NULL,
    namespace character varying NOT NULL,
    key character varying NOT NULL,
    saga character varying NOT NULL,
    fingerprint character varying NOT NULL,
    format integer NOT NULL,
    plan text NOT NULL,
    start text NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    due_at bigint DEFAULT '0'::bigint,
    rival_run_id character varying,
    rival_fingerprint character varying,
    problem text
);
CREATE SEQUENCE public.sagas_outbox_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.sagas_outbox_id_seq OWNED BY public.sagas_outbox.id;
CREATE TABLE public.sagas_outbox_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.sagas_payloads (
    namespace character varying NOT NULL COLLATE pg_catalog."C",
    run_id character varying NOT NULL COLLATE pg_catalog."C",
    ref character varying NOT NULL COLLATE pg_catalog."C",
    salt character varying NOT NULL COLLATE pg_catalog."C",
    value text NOT NULL
);
CREATE TABLE public.sagas_plans (
    namespace character varying NOT NULL COLLATE pg_catalog."C",
    plan_hash character varying NOT NULL COLLATE pg_catalog."C",
    document text NOT NULL
);
CREATE TABLE public.sagas_runs (
    namespace character varying NOT NULL COLLATE pg_catalog."C",
    run_id character varying NOT NULL COLLATE pg_catalog."C",
    key character varying COLLATE pg_catalog."C",
    saga character varying NOT NULL COLLATE pg_catalog."C",
    status character varying NOT NULL COLLATE pg_catalog."C",
    reason_code character varying COLLATE pg_catalog."C",
    version integer NOT NULL,
    started_at timestamp with time zone NOT NULL,
    ended_at timestamp with time zone NOT NULL,
    plan_hash character varying NOT NULL COLLATE pg_catalog."C",
    format integer NOT NULL,
    commits integer NOT NULL,
    head character varying NOT NULL COLLATE pg_catalog."C",
    redacted integer NOT NULL,
    header text NOT NULL
);
CREATE TABLE public.sagas_steps (
    namespace character varying NOT NULL COLLATE pg_catalog."C",
    run_id character varying NOT NULL COLLATE pg_catalog."C",
    step_id character varying NOT NULL COLLATE pg_catalog."C",
    step character varying COLLATE pg_catalog."C",
    kind character varying COLLATE pg_catalog."C",
    state character varying COLLATE pg_catalog."C",
    attempts integer NOT NULL,
    args_ref character varying COLLATE pg_catalog."C",
    output_ref character varying COLLATE pg_catalog."C",
    record text NOT NULL
);
ALTER TABLE ONLY public.sagas_outbox ALTER COLUMN id SET DEFAULT nextval('public.sagas_outbox_id_seq'::regclass);
INSERT INTO public.sagas_archive_version VALUES ('1');
INSERT INTO public.sagas_barrier VALUES ('landed', 'landed', '20fc07b450adb2f96dc35650c7ee2d65d1a3b7c9c94e2ac67ea581fac04d45a4', NULL, '{"id":"first"}', NULL, NULL, '2026-12-30 06:08:50.456729+00');
INSERT INTO public.sagas_barrier VALUES ('undo-early', 'landed', '20fc07b450adb2f96dc35650c7ee2d65d1a3b7c9c94e2ac67ea581fac04d45a4', 'overtaken', 'null', NULL, NULL, '2026-12-30 06:08:50.472425+00');
INSERT INTO public.sagas_barrier VALUES ('overtaken', 'barred', NULL, NULL, NULL, 'undo-early', NULL, '2026-12-30 06:08:50.473702+00');
INSERT INTO public.sagas_barrier VALUES ('rejected', 'rejected', '20fc07b450adb2f96dc35650c7ee2d65d1a3b7c9c94e2ac67ea581fac04d45a4', NULL, '"out of stock"', NULL, NULL, '2026-12-30 06:08:50.488927+00');
INSERT INTO public.sagas_barrier_version VALUES ('1');
INSERT INTO public.sagas_commits VALUES ('sagas', '05nlspns07k6e4ps7ghgdg1s', 1, 'uRIFlcwnaBT8RrNKtaG2TTlw33Glu2ku52VQ8kIzX-0 ["z9LgamaX",[["started",1577836805121,"05nlspns07k6e4ps7ghgdg1s","completed","7dbaf894a4b2cafc57ca04fd8f16f7b2","iVy-a8hRBSvwhQiwim_D3Q",10000,null,null,null,[],0,null],["intent",1577836805121,"stock.reserve","do",1]]]');
INSERT INTO public.sagas_commits VALUES ('sagas', '05nlspns07k6e4ps7ghgdg1s', 2, 'hOC4GLXFsgeguMDCyTmGmby_iMmJv3Vt5ZQGvs65x1E ["mfOT2WcD",[["claimed",1577836809501,"stock.reserve","do",1,"worker@depot","8b0ed16a0204f922f458","BNrmkkecx1kQqtOCqoD3fQ"]]]');
INSERT INTO public.sagas_commits VALUES ('sagas', '05nlspns07k6e4ps7ghgdg1s', 3, 'RgQ08qRGqNvBQVDM4yslXAFmEwq4pZ8ekxl3ovpBu3g ["HfvDYoUJ",[["reported",1577836809512,"stock.reserve","do",1,"landed","-vQlIldPXQllQSDxZ0HO7Q",null,0,0],["intent",1577836809512,"card.charge","do",1]]]');
INSERT INTO public.sagas_commits VALUES ('sagas', '05nlspns07k6e4ps7ghgdg1s', 4, 'Nzth-BNd57mMXLbDlFpBfd4CZKVRVqAzF-NHLqbnNpI ["39yhoDqL",[["claimed",1577836809526,"card.charge","do",1,"worker@depot","c2c1bd8215dfc723d6bb","PFKbZDXM-R1zyZekZF30aA"]]]');
INSERT INTO public.sagas_commits VALUES ('sagas', '05nlspns07k6e4ps7ghgdg1s', 5, '3rxQa6tx5pHfzucJxxi_2Xp74jL6mStMxCp0ss1bv_g ["SvRU4pJE",[["reported",1577836809530,"card.charge","do",1,"landed","B8gTJHZpbIw1skBrlH9uJA",null,0,0],["intent",1577836809530,"parcel.ship","do",1]]]');
INSERT INTO public.sagas_commits VALUES ('sagas', '05nlspns07k6e4ps7ghgdg1s', 6, 'ayQk9rSZQARcfKRbyaa65xWs7XXCSz4tG7-42_K1dOk ["ZKfwD6xi",[["claimed",1577836809618,"parcel.ship","do",1,"worker@depot","852ba8505f6fd843fc98","T18uXladIIk2qWQnBhZ1Vw"]]]');
INSERT INTO public.sagas_commits VALUES ('sagas', '05nlspns07k6e4ps7ghgdg1s', 7, 'l3zujoxTmkPFU4EdR3iYePr76zMxe9OXO74gKzo2x8Q ["f-qucHkc",[["reported",1577836809625,"parcel.ship","do",1,"landed","H9SYaFkinfEwt4AMqROAnA",null,0,0],["status",1577836809625,"completed",null]]]');
INSERT INTO public.sagas_commits VALUES ('sagas', '05nlspodlvbhpbmti16h87b4', 1, '-WjU0JUBJqA1ol7smiuPo4bvKhmnrmEd3I85b4xjNRI ["J_GB8UyR",[["started",1577836809647,"05nlspodlvbhpbmti16h87b4","compensated","7dbaf894a4b2cafc57ca04fd8f16f7b2","nQB9uEMJ4qx7_0bqdwBY6A",10000,null,null,null,[],0,null],["intent",1577836809647,"stock.reserve","do",1]]]');
INSERT INTO public.sagas_commits VALUES ('sagas', '05nlspodlvbhpbmti16h87b4', 2, 'IC1Moe_g168UAgBs4bX6zW-fp_9WiNDTy84hqBta4D8 ["fkvlRKUE",[["claimed",1577836809655,"stock.reserve","do",1,"worker@depot","e6b5f5e340c4eb3c39d8","i5NVME1yu4yqtVlpnMBXbw"]]]');
INSERT INTO public.sagas_commits VALUES ('sagas', '05nlspodlvbhpbmti16h87b4', 3, '2XOAQcbkmwSzHpHHX8pqRP-ZTEkpo9MOyDi7iCGIqFs ["iUhCemGK",[["reported",1577836809663,"stock.reserve","do",1,"landed","IP40ulwBGTdtc1MtRaskcA",null,0,0],["intent",1577836809663,"card.charge","do",1]]]');
INSERT INTO public.sagas_commits VALUES ('sagas', '05nlspodlvbhpbmti16h87b4', 4, 'YLVt4IoqOzaaMF_nYGOJqTvcs_ELLMzuWW_5n34W10g ["4I7oHeV-",[["claimed",1577836809674,"card.charge","do",1,"worker@depot","129db63cd41cf6b8c772","-0T2jk2_bHkXH95haWJZZQ"]]]');
INSERT INTO public.sagas_commits VALUES ('sagas', '05nlspodlvbhpbmti16h87b4', 5, '9vIzCVknliOZLer27edqy8wzl10HYxMlGc3-8pTG96w ["mJaJAlxD",[["reported",1577836809687,"card.charge","do",1,"rejected",null,"pghjM_i5vQ46CsC7ed_Wyw",0,0],["failed",1577836809687,"card.charge","do","step_failed"],["unwinding",1577836809687,{"code":"step_failed","step":"card.charge","note":"pghjM_i5vQ46CsC7ed_Wyw"},null],["unwound",1577836809687,"card.charge"],["intent",1577836809687,"stock.reserve","undo",1],["status",1577836809687,"compensating",{"code":"step_failed","step":"card.charge","note":"pghjM_i5vQ46CsC7ed_Wyw"}]]]');
INSERT INTO public.sagas_commits VALUES ('sagas', '05nlspodlvbhpbmti16h87b4', 6, '58yLMlidjLN3VjHXx1v2L6cu475cvq2jtvJS6gJF1Ag ["u7GHC9_Y",[["claimed",1577836809699,"stock.reserve","undo",1,"worker@depot","c4df3a89aeeb57d961d2",null]]]');
INSERT INTO public.sagas_commits VALUES ('sagas', '05nlspodlvbhpbmti16h87b4', 7, 'ti_NGcRYzmv4JOwDsELu0XEwcFR02L0hmfwFaTAXQtk ["P1ichwv0",[["reported",1577836809707,"stock.reserve","undo",1,"landed","uRTgB2x-keYSdUOIbrIZ6g",null,0,0],["unwound",1577836809707,"stock.reserve"],["status",1577836809707,"compensated",{"code":"step_failed","step":"card.charge","note":"pghjM_i5vQ46CsC7ed_Wyw"}]]]');
INSERT INTO public.sagas_commits VALUES ('sagas', '05nlspodun8jjoqsm7erkve2', 1, 'RN83ghId9pmlnFCaMrYnoCGT-gm2pML_mVquZBbGFig ["O8z0mU-x",[["started",1577836809717,"05nlspodun8jjoqsm7erkve2","undone","7dbaf894a4b2cafc57ca04fd8f16f7b2","kQX-tnBWg9z6WDPVx_fpvg",10000,null,null,null,[],0,null],["intent",1577836809717,"stock.reserve","do",1]]]');
INSERT INTO public.sagas_commits VALUES ('sagas', '05nlspodun8jjoqsm7erkve2', 2, '-JKLxXg0kRBB0-qxdU1fd4mcPnWXdq3AU7wy2Diqs30 ["Dn8XFl2F",[["claimed",1577836809733,"stock.reserve","do",1,"worker@depot","46ff6a52fd0a62d8e926","77qUyXT2uQUfP9KMedqQRg"]]]');
INSERT INTO public.sagas_commits VALUES ('sagas', '05nlspodun8jjoqsm7erkve2', 3, 'Pcp9qQ3YThnmpIo5s5PTuAl0PgFb95qruDLWYqguUII ["Fn7s5w1s",[["reported",1577836809739,"stock.reserve","do",1,"landed","MrWhF1gUgvXLzsQthr6aYw",null,0,0],["intent",1577836809739,"card.charge","do",1]]]');
INSERT INTO public.sagas_commits VALUES ('sagas', '05nlspodun8jjoqsm7erkve2', 4, 'g-hj9xhV7mInfqIvGetvLIfZndxSXOU-7oskP3o6tac ["KpVDQQWB",[["claimed",1577836809756,"card.charge","do",1,"worker@depot","72337333ee06af852737","bWKw3-GjXegSLUeoJIj4Aw"]]]');
INSERT INTO public.sagas_commits VALUES ('sagas', '05nlspodun8jjoqsm7erkve2', 5, 'fLKKVJ-Rhp8R40MHOjApDQ8neu8zc6EYFMc-U7shHQw ["lzrrUa1A",[["reported",1577836809764,"card.charge","do",1,"landed","MED1yqvyT-oNlOGYwbbkaQ",null,0,0],["intent",1577836809764,"parcel.ship","do",1]]]');
INSERT INTO public.sagas_commits VALUES ('sagas', '05nlspodun8jjoqsm7erkve2', 6, 'YuRA-JSWa3rhdabQAvfwDVbH-xGC-t4Hi9SX78GefMg ["EJnys8zZ",[["claimed",1577836809784,"parcel.ship","do",1,"worker@depot","6baad476a5f3e5cc8228","Dc20vNOYz-LTgQtEqO4LnA"]]]');
INSERT INTO public.sagas_commits VALUES ('sagas', '05nlspodun8jjoqsm7erkve2', 7, 'yOs2ounfpXTBLJIVXcLVgvFUe4YZjSH7V5UbLgJWWU4 ["q-3EgSkS",[["reported",1577836809789,"parcel.ship","do",1,"landed","IPKkR4hBa1bckNADdeLXIg",null,0,0],["status",1577836809789,"completed",null]]]');
INSERT INTO public.sagas_commits VALUES ('sagas', '05nlspodun8jjoqsm7erkve2', 8, 'KCO98W_vvSCMMm9fJJFJOh80DEjF-AJsjpKTblx2cpc ["4xxd5NSq",[["undo_requested",1577836809801,"operator","ZsdhpdBQdxwRT8mKjO6yOQ","stock.reserve","all",null],["unwound",1577836809801,"parcel.ship"],["intent",1577836809801,"card.charge","remedy",1],["status",1577836809801,"compensating",{"code":"undo_requested","note":"ZsdhpdBQdxwRT8mKjO6yOQ"}]]]');
INSERT INTO public.sagas_commits VALUES ('sagas', '05nlspodun8jjoqsm7erkve2', 9, '-gVQBM0xP_lcYVswBayllMUFrA84duR8T6N05jKHuos ["jEJjs0PG",[["claimed",1577836809814,"card.charge","remedy",1,"worker@depot","aedfe44e663137a634ea",null]]]');
INSERT INTO public.sagas_commits VALUES ('sagas', '05nlspodun8jjoqsm7erkve2', 10, 'YrqkrAknw_dbPyoiv6pFG4MBM-Y7kIYkN2UmPONN_VQ ["4bOmD7tw",[["reported",1577836809817,"card.charge","remedy",1,"landed","dR95NSdYSvsRLEsrozPnLA",null,0,0],["unwound",1577836809817,"card.charge"],["intent",1577836809817,"stock.reserve","undo",1]]]');
INSERT INTO public.sagas_commits VALUES ('sagas', '05nlspodun8jjoqsm7erkve2', 11, 'ajqk9AfniLS73-BtsVOgeOPD1h7zPP8IqtZB0G4YZ0c ["2preE9T3",[["claimed",1577836809832,"stock.reserve","undo",1,"worker@depot","fb1414148de61bb554c7",null]]]');
INSERT INTO public.sagas_commits VALUES ('sagas', '05nlspodun8jjoqsm7erkve2', 12, 'ZsXV3EAks4DqXUVlUy0D6rpwlnLYmNqaJlv3bLXHO3I ["CvT_wldZ",[["reported",1577836809833,"stock.reserve","undo",1,"landed","V-pKEll7ler1XNX90Z0MyQ",null,0,0],["unwound",1577836809833,"stock.reserve"],["status",1577836809833,"partly_compensated",{"code":"undo_requested","note":"ZsdhpdBQdxwRT8mKjO6yOQ"}]]]');
INSERT INTO public.sagas_commits VALUES ('sagas', '05nlspoegevnea5kaincaua0', 1, '8srISfSAuZJ6Owva1EWKWhkzuTvamq4ScmttTQehiSI ["LbYyTR-s",[["started",1577836809859,"05nlspoegevnea5kaincaua0","abandoned","7dbaf894a4b2cafc57ca04fd8f16f7b2","9QE5c08TTvNZjHGbZi4v1g",10000,null,null,null,[],0,null],["intent",1577836809859,"stock.reserve","do",1]]]');
INSERT INTO public.sagas_commits VALUES ('sagas', '05nlspoegevnea5kaincaua0', 2, 'p09spRUzx8H1j8nyGzqIIF79MvMnrT5xUwafd8XTJUo ["AApLWD1i",[["claimed",1577836809875,"stock.reserve","do",1,"worker@depot","ccf882faaec966518ccf","IP07sGOdASj8pI0I7C2Qeg"]]]');
INSERT INTO public.sagas_commits VALUES ('sagas', '05nlspoegevnea5kaincaua0', 3, 'jao8g76EaqaHHMJNiW4yrqlVn7H13zKZd5sQZWu1t7o ["uep9brp3",[["reported",1577836809878,"stock.reserve","do",1,"landed","adpir2XhlU5q7ASEocSijQ",null,0,0],["intent",1577836809878,"card.charge","do",1]]]');
INSERT INTO public.sagas_commits VALUES ('sagas', '05nlspoegevnea5kaincaua0', 4, '4_J_bp9wM-l89CGOQh6QdY2isuGlMzqcOtK1R2IYD2w ["eih-1uhE",[["claimed",1577836809884,"card.charge","do",1,"worker@depot","9b38b9d5b944ad8a4085","xZ9iNXV9PxYchMWbaGMjnA"]]]');
INSERT INTO public.sagas_commits VALUES ('sagas', '05nlspoegevnea5kaincaua0', 5, '_Qn5xps33kwe8KreyjBkKHy1ZjTx_TTjo409iyOZUxE ["X-kgus3g",[["reported",1577836809891,"card.charge","do",1,"unknown",null,"65gn_5Hl6X60qxwRANwbDQ",1577836810891,1577836809892],["parked",1577836809891,"card.charge","do","unknown_outcome",null],["status",1577836809891,"needs_human",{"code":"unknown_outcome","step":"card.charge","note":"65gn_5Hl6X60qxwRANwbDQ"}]]]');
INSERT INTO public.sagas_commits VALUES ('sagas', '05nlspoegevnea5kaincaua0', 6, '5d_e76ipRwzf3XrLVIw8siPrNBvjYFcMbJln-al6jek ["G7yf4V-y",[["abandoned",1577836809894,"operator","ZxAjvEtItTDdXDCLfkXChA"],["status",1577836809894,"abandoned",{"code":"abandoned","note":"ZxAjvEtItTDdXDCLfkXChA"}]]]');
INSERT INTO public.sagas_commits VALUES ('sagas', '05nlspofmgab92lvmajmjail', 1, 'K_GxyCVsz0D41UAI-MjWoM4peTTqyWX6tKZpESnlXrQ ["zsNQssmk",[["started",1577836810164,"05nlspofmgab92lvmajmjail","redacted","7dbaf894a4b2cafc57ca04fd8f16f7b2","PiuwbdcKomXly2BH3EndGA",10000,null,null,null,[],0,null],["intent",1577836810164,"stock.reserve","do",1]]]');
INSERT INTO public.sagas_commits VALUES ('sagas', '05nlspofmgab92lvmajmjail', 2, 'Vm15ipGTyqykxzpVkn4Z1GLVykNF5Y8qJRSJfoHXdmg ["I1KKle4B",[["claimed",1577836810168,"stock.reserve","do",1,"worker@depot","445b5dfeecd58ae58366","TZkhhd9WJXxCYi2iBWC5sg"]]]');
INSERT INTO public.sagas_commits VALUES ('sagas', '05nlspofmgab92lvmajmjail', 3, 'shM1ydshAXftqTlxgAh7HVnQghUnnVyT2t18lKEkiIg ["hWT8EHAr",[["reported",1577836810169,"stock.reserve","do",1,"landed","khvsc2uTfuNC6x3KHCM2_A",null,0,0],["intent",1577836810169,"card.charge","do",1]]]');
INSERT INTO public.sagas_commits VALUES ('sagas', '05nlspofmgab92lvmajmjail', 4, 'HxXhwUhvWqerSJNJIJtuc8Lu4gUc8Haa2HjYdcz9Mcs ["OQ1VzAyx",[["claimed",1577836810172,"card.charge","do",1,"worker@depot","a379da11ab5a246e754c","4izrntb8V1QY2Vh6VxlpRA"]]]');
INSERT INTO public.sagas_commits VALUES ('sagas', '05nlspofmgab92lvmajmjail', 5, 'HsH7zkUqOg3bYDyzrov9c4YZmSoFzauvUTVgje2cbew ["68MbTSNk",[["reported",1577836810173,"card.charge","do",1,"landed","_3EQ9WCXIjYUjGxdWaTeuw",null,0,0],["intent",1577836810173,"parcel.ship","do",1]]]');
INSERT INTO public.sagas_commits VALUES ('sagas', '05nlspofmgab92lvmajmjail', 6, 'p915JA4_bUVumDoAkxOPCS1wjb__WYLwqV98aUdgFAk ["icckLVeE",[["claimed",1577836810175,"parcel.ship","do",1,"worker@depot","a9bef006794aca0f35f9","u1xyvqBuK_ldoj6tXD6X9g"]]]');
INSERT INTO public.sagas_commits VALUES ('sagas', '05nlspofmgab92lvmajmjail', 7, 'gXS1wrQi8IKh4OSZMO25BJ_z5rNF3RAY2w-MstGPqAY ["hjkmSP8h",[["reported",1577836810176,"parcel.ship","do",1,"landed","GlUbtE2goujFXw2s1JHd0Q",null,0,0],["status",1577836810176,"completed",null]]]');
INSERT INTO public.sagas_commits VALUES ('sagas', '05nlspofmgab92lvmajmjail', 8, 'yAIt18QR12dA9dGcKMmLeB3-f_MB5PhedJ0yHY9jEBQ ["rQ45pk0-",[["redacted",1577836810178,"operator","8IRKZC1qwyygaynz04vyVA"]]]');
INSERT INTO public.sagas_commits VALUES ('sagas', '05nlspofjcv47amc6vp6m0c3', 1, 'iJzoVJH2sN2Qfk6pkbRBWS5mlhUycCuhSw12sf-Fmn4 ["wmBn9gfa",[["started",1577836810139,"05nlspofjcv47amc6vp6m0c3","secret-used","079a7b5aeda0846b558beddb3bf22f5c","XHZHYNPUOH5TMUhjPnjWaA",10000,null,null,null,[],0,null],["intent",1577836810139,"card.verify","do",1]]]');
INSERT INTO public.sagas_commits VALUES ('sagas', '05nlspofjcv47amc6vp6m0c3', 2, 'zOrybuMa7SkVoS_xZoAA6abM0n5HaRvZY-PLjWrwbqE ["GPdhGuTn",[["claimed",1577836810145,"card.verify","do",1,"worker@depot","b129c0c5529942c7e569","lOdYa6PrvEAfHd7qTlYVUw"]]]');
INSERT INTO public.sagas_commits VALUES ('sagas', '05nlspofjcv47amc6vp6m0c3', 3, 'S1bZch2OlfBrXog7hhZUEIqujz5FyNdrspc6TLHiv7A ["SSF95fYR",[["reported",1577836810146,"card.verify","do",1,"landed","ewpaW1Q2GCwmlVcn-OWpnw",null,0,0],["status",1577836810146,"completed",null]]]');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspns07k6e4ps7ghgdg1s', 1, '2020-01-01 00:00:05.121+00', 'started', NULL, NULL, '{"run_id":"05nlspns07k6e4ps7ghgdg1s","key":"completed","plan":"7dbaf894a4b2cafc57ca04fd8f16f7b2","input":"iVy-a8hRBSvwhQiwim_D3Q","lease":10000,"locks":[],"lock_timeout":0}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspns07k6e4ps7ghgdg1s', 2, '2020-01-01 00:00:05.121+00', 'intent', 'stock.reserve', 'do', '{"attempt":1}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspns07k6e4ps7ghgdg1s', 3, '2020-01-01 00:00:09.501+00', 'claimed', 'stock.reserve', 'do', '{"attempt":1,"worker":"worker@depot","task":"8b0ed16a0204f922f458","args":"BNrmkkecx1kQqtOCqoD3fQ"}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspns07k6e4ps7ghgdg1s', 4, '2020-01-01 00:00:09.512+00', 'reported', 'stock.reserve', 'do', '{"attempt":1,"outcome":"landed","output":"-vQlIldPXQllQSDxZ0HO7Q","retry_at":0,"quiet_at":0}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspns07k6e4ps7ghgdg1s', 5, '2020-01-01 00:00:09.512+00', 'intent', 'card.charge', 'do', '{"attempt":1}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspns07k6e4ps7ghgdg1s', 6, '2020-01-01 00:00:09.526+00', 'claimed', 'card.charge', 'do', '{"attempt":1,"worker":"worker@depot","task":"c2c1bd8215dfc723d6bb","args":"PFKbZDXM-R1zyZekZF30aA"}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspns07k6e4ps7ghgdg1s', 7, '2020-01-01 00:00:09.53+00', 'reported', 'card.charge', 'do', '{"attempt":1,"outcome":"landed","output":"B8gTJHZpbIw1skBrlH9uJA","retry_at":0,"quiet_at":0}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspns07k6e4ps7ghgdg1s', 8, '2020-01-01 00:00:09.53+00', 'intent', 'parcel.ship', 'do', '{"attempt":1}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspns07k6e4ps7ghgdg1s', 9, '2020-01-01 00:00:09.618+00', 'claimed', 'parcel.ship', 'do', '{"attempt":1,"worker":"worker@depot","task":"852ba8505f6fd843fc98","args":"T18uXladIIk2qWQnBhZ1Vw"}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspns07k6e4ps7ghgdg1s', 10, '2020-01-01 00:00:09.625+00', 'reported', 'parcel.ship', 'do', '{"attempt":1,"outcome":"landed","output":"H9SYaFkinfEwt4AMqROAnA","retry_at":0,"quiet_at":0}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspns07k6e4ps7ghgdg1s', 11, '2020-01-01 00:00:09.625+00', 'status', NULL, NULL, '{"status":"completed"}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspodlvbhpbmti16h87b4', 1, '2020-01-01 00:00:09.647+00', 'started', NULL, NULL, '{"run_id":"05nlspodlvbhpbmti16h87b4","key":"compensated","plan":"7dbaf894a4b2cafc57ca04fd8f16f7b2","input":"nQB9uEMJ4qx7_0bqdwBY6A","lease":10000,"locks":[],"lock_timeout":0}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspodlvbhpbmti16h87b4', 2, '2020-01-01 00:00:09.647+00', 'intent', 'stock.reserve', 'do', '{"attempt":1}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspodlvbhpbmti16h87b4', 3, '2020-01-01 00:00:09.655+00', 'claimed', 'stock.reserve', 'do', '{"attempt":1,"worker":"worker@depot","task":"e6b5f5e340c4eb3c39d8","args":"i5NVME1yu4yqtVlpnMBXbw"}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspodlvbhpbmti16h87b4', 4, '2020-01-01 00:00:09.663+00', 'reported', 'stock.reserve', 'do', '{"attempt":1,"outcome":"landed","output":"IP40ulwBGTdtc1MtRaskcA","retry_at":0,"quiet_at":0}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspodlvbhpbmti16h87b4', 5, '2020-01-01 00:00:09.663+00', 'intent', 'card.charge', 'do', '{"attempt":1}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspodlvbhpbmti16h87b4', 6, '2020-01-01 00:00:09.674+00', 'claimed', 'card.charge', 'do', '{"attempt":1,"worker":"worker@depot","task":"129db63cd41cf6b8c772","args":"-0T2jk2_bHkXH95haWJZZQ"}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspodlvbhpbmti16h87b4', 7, '2020-01-01 00:00:09.687+00', 'reported', 'card.charge', 'do', '{"attempt":1,"outcome":"rejected","note":"pghjM_i5vQ46CsC7ed_Wyw","retry_at":0,"quiet_at":0}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspodlvbhpbmti16h87b4', 8, '2020-01-01 00:00:09.687+00', 'failed', 'card.charge', 'do', '{"code":"step_failed"}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspodlvbhpbmti16h87b4', 9, '2020-01-01 00:00:09.687+00', 'unwinding', NULL, NULL, '{"cause":{"code":"step_failed","step":"card.charge","note":"pghjM_i5vQ46CsC7ed_Wyw"}}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspodlvbhpbmti16h87b4', 10, '2020-01-01 00:00:09.687+00', 'unwound', 'card.charge', NULL, '{}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspodlvbhpbmti16h87b4', 11, '2020-01-01 00:00:09.687+00', 'intent', 'stock.reserve', 'undo', '{"attempt":1}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspodlvbhpbmti16h87b4', 12, '2020-01-01 00:00:09.687+00', 'status', NULL, NULL, '{"status":"compensating","cause":{"code":"step_failed","step":"card.charge","note":"pghjM_i5vQ46CsC7ed_Wyw"}}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspodlvbhpbmti16h87b4', 13, '2020-01-01 00:00:09.699+00', 'claimed', 'stock.reserve', 'undo', '{"attempt":1,"worker":"worker@depot","task":"c4df3a89aeeb57d961d2"}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspodlvbhpbmti16h87b4', 14, '2020-01-01 00:00:09.707+00', 'reported', 'stock.reserve', 'undo', '{"attempt":1,"outcome":"landed","output":"uRTgB2x-keYSdUOIbrIZ6g","retry_at":0,"quiet_at":0}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspodlvbhpbmti16h87b4', 15, '2020-01-01 00:00:09.707+00', 'unwound', 'stock.reserve', NULL, '{}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspodlvbhpbmti16h87b4', 16, '2020-01-01 00:00:09.707+00', 'status', NULL, NULL, '{"status":"compensated","cause":{"code":"step_failed","step":"card.charge","note":"pghjM_i5vQ46CsC7ed_Wyw"}}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspodun8jjoqsm7erkve2', 1, '2020-01-01 00:00:09.717+00', 'started', NULL, NULL, '{"run_id":"05nlspodun8jjoqsm7erkve2","key":"undone","plan":"7dbaf894a4b2cafc57ca04fd8f16f7b2","input":"kQX-tnBWg9z6WDPVx_fpvg","lease":10000,"locks":[],"lock_timeout":0}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspodun8jjoqsm7erkve2', 2, '2020-01-01 00:00:09.717+00', 'intent', 'stock.reserve', 'do', '{"attempt":1}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspodun8jjoqsm7erkve2', 3, '2020-01-01 00:00:09.733+00', 'claimed', 'stock.reserve', 'do', '{"attempt":1,"worker":"worker@depot","task":"46ff6a52fd0a62d8e926","args":"77qUyXT2uQUfP9KMedqQRg"}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspodun8jjoqsm7erkve2', 4, '2020-01-01 00:00:09.739+00', 'reported', 'stock.reserve', 'do', '{"attempt":1,"outcome":"landed","output":"MrWhF1gUgvXLzsQthr6aYw","retry_at":0,"quiet_at":0}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspodun8jjoqsm7erkve2', 5, '2020-01-01 00:00:09.739+00', 'intent', 'card.charge', 'do', '{"attempt":1}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspodun8jjoqsm7erkve2', 6, '2020-01-01 00:00:09.756+00', 'claimed', 'card.charge', 'do', '{"attempt":1,"worker":"worker@depot","task":"72337333ee06af852737","args":"bWKw3-GjXegSLUeoJIj4Aw"}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspodun8jjoqsm7erkve2', 7, '2020-01-01 00:00:09.764+00', 'reported', 'card.charge', 'do', '{"attempt":1,"outcome":"landed","output":"MED1yqvyT-oNlOGYwbbkaQ","retry_at":0,"quiet_at":0}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspodun8jjoqsm7erkve2', 8, '2020-01-01 00:00:09.764+00', 'intent', 'parcel.ship', 'do', '{"attempt":1}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspodun8jjoqsm7erkve2', 9, '2020-01-01 00:00:09.784+00', 'claimed', 'parcel.ship', 'do', '{"attempt":1,"worker":"worker@depot","task":"6baad476a5f3e5cc8228","args":"Dc20vNOYz-LTgQtEqO4LnA"}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspodun8jjoqsm7erkve2', 10, '2020-01-01 00:00:09.789+00', 'reported', 'parcel.ship', 'do', '{"attempt":1,"outcome":"landed","output":"IPKkR4hBa1bckNADdeLXIg","retry_at":0,"quiet_at":0}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspodun8jjoqsm7erkve2', 11, '2020-01-01 00:00:09.789+00', 'status', NULL, NULL, '{"status":"completed"}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspodun8jjoqsm7erkve2', 12, '2020-01-01 00:00:09.801+00', 'undo_requested', 'stock.reserve', NULL, '{"by":"operator","reason":"ZsdhpdBQdxwRT8mKjO6yOQ","asked":"all"}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspodun8jjoqsm7erkve2', 13, '2020-01-01 00:00:09.801+00', 'unwound', 'parcel.ship', NULL, '{}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspodun8jjoqsm7erkve2', 14, '2020-01-01 00:00:09.801+00', 'intent', 'card.charge', 'remedy', '{"attempt":1}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspodun8jjoqsm7erkve2', 15, '2020-01-01 00:00:09.801+00', 'status', NULL, NULL, '{"status":"compensating","cause":{"code":"undo_requested","note":"ZsdhpdBQdxwRT8mKjO6yOQ"}}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspodun8jjoqsm7erkve2', 16, '2020-01-01 00:00:09.814+00', 'claimed', 'card.charge', 'remedy', '{"attempt":1,"worker":"worker@depot","task":"aedfe44e663137a634ea"}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspodun8jjoqsm7erkve2', 17, '2020-01-01 00:00:09.817+00', 'reported', 'card.charge', 'remedy', '{"attempt":1,"outcome":"landed","output":"dR95NSdYSvsRLEsrozPnLA","retry_at":0,"quiet_at":0}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspodun8jjoqsm7erkve2', 18, '2020-01-01 00:00:09.817+00', 'unwound', 'card.charge', NULL, '{}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspodun8jjoqsm7erkve2', 19, '2020-01-01 00:00:09.817+00', 'intent', 'stock.reserve', 'undo', '{"attempt":1}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspodun8jjoqsm7erkve2', 20, '2020-01-01 00:00:09.832+00', 'claimed', 'stock.reserve', 'undo', '{"attempt":1,"worker":"worker@depot","task":"fb1414148de61bb554c7"}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspodun8jjoqsm7erkve2', 21, '2020-01-01 00:00:09.833+00', 'reported', 'stock.reserve', 'undo', '{"attempt":1,"outcome":"landed","output":"V-pKEll7ler1XNX90Z0MyQ","retry_at":0,"quiet_at":0}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspodun8jjoqsm7erkve2', 22, '2020-01-01 00:00:09.833+00', 'unwound', 'stock.reserve', NULL, '{}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspodun8jjoqsm7erkve2', 23, '2020-01-01 00:00:09.833+00', 'status', NULL, NULL, '{"status":"partly_compensated","cause":{"code":"undo_requested","note":"ZsdhpdBQdxwRT8mKjO6yOQ"}}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspoegevnea5kaincaua0', 1, '2020-01-01 00:00:09.859+00', 'started', NULL, NULL, '{"run_id":"05nlspoegevnea5kaincaua0","key":"abandoned","plan":"7dbaf894a4b2cafc57ca04fd8f16f7b2","input":"9QE5c08TTvNZjHGbZi4v1g","lease":10000,"locks":[],"lock_timeout":0}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspoegevnea5kaincaua0', 2, '2020-01-01 00:00:09.859+00', 'intent', 'stock.reserve', 'do', '{"attempt":1}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspoegevnea5kaincaua0', 3, '2020-01-01 00:00:09.875+00', 'claimed', 'stock.reserve', 'do', '{"attempt":1,"worker":"worker@depot","task":"ccf882faaec966518ccf","args":"IP07sGOdASj8pI0I7C2Qeg"}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspoegevnea5kaincaua0', 4, '2020-01-01 00:00:09.878+00', 'reported', 'stock.reserve', 'do', '{"attempt":1,"outcome":"landed","output":"adpir2XhlU5q7ASEocSijQ","retry_at":0,"quiet_at":0}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspoegevnea5kaincaua0', 5, '2020-01-01 00:00:09.878+00', 'intent', 'card.charge', 'do', '{"attempt":1}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspoegevnea5kaincaua0', 6, '2020-01-01 00:00:09.884+00', 'claimed', 'card.charge', 'do', '{"attempt":1,"worker":"worker@depot","task":"9b38b9d5b944ad8a4085","args":"xZ9iNXV9PxYchMWbaGMjnA"}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspoegevnea5kaincaua0', 7, '2020-01-01 00:00:09.891+00', 'reported', 'card.charge', 'do', '{"attempt":1,"outcome":"unknown","note":"65gn_5Hl6X60qxwRANwbDQ","retry_at":1577836810891,"quiet_at":1577836809892}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspoegevnea5kaincaua0', 8, '2020-01-01 00:00:09.891+00', 'parked', 'card.charge', 'do', '{"code":"unknown_outcome"}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspoegevnea5kaincaua0', 9, '2020-01-01 00:00:09.891+00', 'status', NULL, NULL, '{"status":"needs_human","cause":{"code":"unknown_outcome","step":"card.charge","note":"65gn_5Hl6X60qxwRANwbDQ"}}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspoegevnea5kaincaua0', 10, '2020-01-01 00:00:09.894+00', 'abandoned', NULL, NULL, '{"by":"operator","reason":"ZxAjvEtItTDdXDCLfkXChA"}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspoegevnea5kaincaua0', 11, '2020-01-01 00:00:09.894+00', 'status', NULL, NULL, '{"status":"abandoned","cause":{"code":"abandoned","note":"ZxAjvEtItTDdXDCLfkXChA"}}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspofmgab92lvmajmjail', 1, '2020-01-01 00:00:10.164+00', 'started', NULL, NULL, '{"run_id":"05nlspofmgab92lvmajmjail","key":"redacted","plan":"7dbaf894a4b2cafc57ca04fd8f16f7b2","input":"PiuwbdcKomXly2BH3EndGA","lease":10000,"locks":[],"lock_timeout":0}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspofmgab92lvmajmjail', 2, '2020-01-01 00:00:10.164+00', 'intent', 'stock.reserve', 'do', '{"attempt":1}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspofmgab92lvmajmjail', 3, '2020-01-01 00:00:10.168+00', 'claimed', 'stock.reserve', 'do', '{"attempt":1,"worker":"worker@depot","task":"445b5dfeecd58ae58366","args":"TZkhhd9WJXxCYi2iBWC5sg"}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspofmgab92lvmajmjail', 4, '2020-01-01 00:00:10.169+00', 'reported', 'stock.reserve', 'do', '{"attempt":1,"outcome":"landed","output":"khvsc2uTfuNC6x3KHCM2_A","retry_at":0,"quiet_at":0}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspofmgab92lvmajmjail', 5, '2020-01-01 00:00:10.169+00', 'intent', 'card.charge', 'do', '{"attempt":1}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspofmgab92lvmajmjail', 6, '2020-01-01 00:00:10.172+00', 'claimed', 'card.charge', 'do', '{"attempt":1,"worker":"worker@depot","task":"a379da11ab5a246e754c","args":"4izrntb8V1QY2Vh6VxlpRA"}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspofmgab92lvmajmjail', 7, '2020-01-01 00:00:10.173+00', 'reported', 'card.charge', 'do', '{"attempt":1,"outcome":"landed","output":"_3EQ9WCXIjYUjGxdWaTeuw","retry_at":0,"quiet_at":0}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspofmgab92lvmajmjail', 8, '2020-01-01 00:00:10.173+00', 'intent', 'parcel.ship', 'do', '{"attempt":1}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspofmgab92lvmajmjail', 9, '2020-01-01 00:00:10.175+00', 'claimed', 'parcel.ship', 'do', '{"attempt":1,"worker":"worker@depot","task":"a9bef006794aca0f35f9","args":"u1xyvqBuK_ldoj6tXD6X9g"}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspofmgab92lvmajmjail', 10, '2020-01-01 00:00:10.176+00', 'reported', 'parcel.ship', 'do', '{"attempt":1,"outcome":"landed","output":"GlUbtE2goujFXw2s1JHd0Q","retry_at":0,"quiet_at":0}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspofmgab92lvmajmjail', 11, '2020-01-01 00:00:10.176+00', 'status', NULL, NULL, '{"status":"completed"}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspofmgab92lvmajmjail', 12, '2020-01-01 00:00:10.178+00', 'redacted', NULL, NULL, '{"by":"operator","reason":"8IRKZC1qwyygaynz04vyVA"}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspofjcv47amc6vp6m0c3', 1, '2020-01-01 00:00:10.139+00', 'started', NULL, NULL, '{"run_id":"05nlspofjcv47amc6vp6m0c3","key":"secret-used","plan":"079a7b5aeda0846b558beddb3bf22f5c","input":"XHZHYNPUOH5TMUhjPnjWaA","lease":10000,"locks":[],"lock_timeout":0}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspofjcv47amc6vp6m0c3', 2, '2020-01-01 00:00:10.139+00', 'intent', 'card.verify', 'do', '{"attempt":1}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspofjcv47amc6vp6m0c3', 3, '2020-01-01 00:00:10.145+00', 'claimed', 'card.verify', 'do', '{"attempt":1,"worker":"worker@depot","task":"b129c0c5529942c7e569","args":"lOdYa6PrvEAfHd7qTlYVUw"}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspofjcv47amc6vp6m0c3', 4, '2020-01-01 00:00:10.146+00', 'reported', 'card.verify', 'do', '{"attempt":1,"outcome":"landed","output":"ewpaW1Q2GCwmlVcn-OWpnw","retry_at":0,"quiet_at":0}');
INSERT INTO public.sagas_events VALUES ('sagas', '05nlspofjcv47amc6vp6m0c3', 5, '2020-01-01 00:00:10.146+00', 'status', NULL, NULL, '{"status":"completed"}');
INSERT INTO public.sagas_outbox VALUES (1, 'sagas', 'completed', 'order', 'eaaaf01b9cd9394519a843c2', 1, '{"format":1,"saga":"order","version":1,"deadline":3122064000000,"steps":[{"node":"step","id":"stock.reserve","step":"stock.reserve","args":{"ref":{"from":"reference","path":["ref"]}}},{"node":"step","id":"card.charge","step":"card.charge","args":{"amount":{"from":"reference","path":["total"]},"ref":{"from":"reference","path":["ref"]}}},{"node":"step","id":"parcel.ship","step":"parcel.ship","args":{"ref":{"from":"reference","path":["ref"]}}}],"catalogue":{"card.charge":{"kind":"pivot","do":{"idempotent":false,"key_ttl":86400000,"queue":"payments","timeout":30000,"settle":0,"retries":3,"backoff":1000,"cap":300000,"jitter":false,"probe":false,"takes_result":false,"when_unknown":false,"on_failure":"halt","title":null},"undo":null,"remedy":{"idempotent":true,"key_ttl":3122064000000,"queue":"payments","timeout":30000,"settle":0,"retries":3,"backoff":1000,"cap":300000,"jitter":false,"probe":false,"takes_result":false,"when_unknown":false,"on_failure":"halt","title":null},"scope":[],"returns":true,"approval":"rule","role":"finance","approval_expires":3122064000000},"parcel.ship":{"kind":"retriable","do":{"idempotent":false,"key_ttl":86400000,"queue":null,"timeout":30000,"settle":0,"retries":10,"backoff":1000,"cap":300000,"jitter":false,"probe":true,"takes_result":false,"when_unknown":false,"on_failure":"halt","title":null},"undo":null,"remedy":null,"scope":[],"returns":true,"approval":"never","role":null,"approval_expires":86400000},"stock.reserve":{"kind":"compensable","do":{"idempotent":true,"key_ttl":3122064000000,"queue":null,"timeout":30000,"settle":0,"retries":3,"backoff":1000,"cap":300000,"jitter":false,"probe":false,"takes_result":false,"when_unknown":false,"on_failure":"halt","title":null},"undo":{"idempotent":true,"key_ttl":3122064000000,"queue":null,"timeout":30000,"settle":0,"retries":3,"backoff":1000,"cap":300000,"jitter":false,"probe":false,"takes_result":true,"when_unknown":false,"on_failure":"halt","title":null},"remedy":null,"scope":[],"returns":true,"approval":"never","role":null,"approval_expires":86400000}},"result":{"from":"reference","step":"parcel.ship"},"session":null,"signals":{}}', '{"input":{"ref":"rival","total":"19.90","skus":["tea ☕","mug"]}}', '2026-12-30 06:08:50.349979+00', NULL, '05nlspns07k6e4ps7ghgdg1s', '0644ecc965774b4d2aff5d11', NULL);
INSERT INTO public.sagas_outbox VALUES (2, 'sagas', 'committed', 'order', '16d96ff776d427c7242a4909', 1, '{"format":1,"saga":"order","version":1,"deadline":3122064000000,"steps":[{"node":"step","id":"stock.reserve","step":"stock.reserve","args":{"ref":{"from":"reference","path":["ref"]}}},{"node":"step","id":"card.charge","step":"card.charge","args":{"amount":{"from":"reference","path":["total"]},"ref":{"from":"reference","path":["ref"]}}},{"node":"step","id":"parcel.ship","step":"parcel.ship","args":{"ref":{"from":"reference","path":["ref"]}}}],"catalogue":{"card.charge":{"kind":"pivot","do":{"idempotent":false,"key_ttl":86400000,"queue":"payments","timeout":30000,"settle":0,"retries":3,"backoff":1000,"cap":300000,"jitter":false,"probe":false,"takes_result":false,"when_unknown":false,"on_failure":"halt","title":null},"undo":null,"remedy":{"idempotent":true,"key_ttl":3122064000000,"queue":"payments","timeout":30000,"settle":0,"retries":3,"backoff":1000,"cap":300000,"jitter":false,"probe":false,"takes_result":false,"when_unknown":false,"on_failure":"halt","title":null},"scope":[],"returns":true,"approval":"rule","role":"finance","approval_expires":3122064000000},"parcel.ship":{"kind":"retriable","do":{"idempotent":false,"key_ttl":86400000,"queue":null,"timeout":30000,"settle":0,"retries":10,"backoff":1000,"cap":300000,"jitter":false,"probe":true,"takes_result":false,"when_unknown":false,"on_failure":"halt","title":null},"undo":null,"remedy":null,"scope":[],"returns":true,"approval":"never","role":null,"approval_expires":86400000},"stock.reserve":{"kind":"compensable","do":{"idempotent":true,"key_ttl":3122064000000,"queue":null,"timeout":30000,"settle":0,"retries":3,"backoff":1000,"cap":300000,"jitter":false,"probe":false,"takes_result":false,"when_unknown":false,"on_failure":"halt","title":null},"undo":{"idempotent":true,"key_ttl":3122064000000,"queue":null,"timeout":30000,"settle":0,"retries":3,"backoff":1000,"cap":300000,"jitter":false,"probe":false,"takes_result":true,"when_unknown":false,"on_failure":"halt","title":null},"remedy":null,"scope":[],"returns":true,"approval":"never","role":null,"approval_expires":86400000}},"result":{"from":"reference","step":"parcel.ship"},"session":null,"signals":{}}', '{"input":{"ref":"committed","total":"19.90","skus":["tea ☕","mug"]}}', '2026-12-30 06:08:50.403061+00', 0, NULL, NULL, NULL);
INSERT INTO public.sagas_outbox VALUES (3, 'sagas', 'secret-committed', 'card', 'cee416553662d7343eab58f1:38e706=ca11d0cb7bcddc6f', 1, '{"format":1,"saga":"card","version":1,"deadline":null,"steps":[{"node":"step","id":"card.verify","step":"card.verify","args":{"card":{"from":"reference","path":["card"]},"ref":{"from":"reference","path":["ref"]}}}],"catalogue":{"card.verify":{"kind":"pivot","do":{"idempotent":false,"key_ttl":86400000,"queue":null,"timeout":30000,"settle":5000,"retries":3,"backoff":1000,"cap":300000,"jitter":false,"probe":false,"takes_result":false,"when_unknown":false,"on_failure":"halt","title":null},"undo":null,"remedy":null,"scope":[],"returns":false,"approval":"never","role":null,"approval_expires":86400000}},"result":{"from":"literal","value":null},"session":null,"signals":{}}', '{"input":{"ref":"secret-committed","card":{"$sagas.sealed":"gAAAAABrNJ_yJkJazytmtCh-7fShWn2u8FZ6G5ozy67_C7oEBb-8_rDvKd6gqE6PYdfMCDJ1UmPVOSCX_Efir4R059pc9AspBLNqyKkv-0-BmoLXJ2lrKJ4="}}}', '2026-12-30 06:08:50.419972+00', 0, NULL, NULL, NULL);
INSERT INTO public.sagas_outbox_version VALUES ('1');
INSERT INTO public.sagas_payloads VALUES ('sagas', '05nlspns07k6e4ps7ghgdg1s', 'T18uXladIIk2qWQnBhZ1Vw', 'UFoIBaYux0Qp02lI', '{"ref":"completed"}');
INSERT INTO public.sagas_payloads VALUES ('sagas', '05nlspns07k6e4ps7ghgdg1s', '-vQlIldPXQllQSDxZ0HO7Q', 'sMpkRVrBCdFyPeOJ', '{"id":"reserve kettle for completed"}');
INSERT INTO public.sagas_payloads VALUES ('sagas', '05nlspns07k6e4ps7ghgdg1s', 'BNrmkkecx1kQqtOCqoD3fQ', 'nty6JjDL-o4VRUFn', '{"ref":"completed","sku":"kettle"}');
INSERT INTO public.sagas_payloads VALUES ('sagas', '05nlspns07k6e4ps7ghgdg1s', 'PFKbZDXM-R1zyZekZF30aA', 'WCD4bXNcecko8J9-', '{"ref":"completed","amount":"19.90"}');
INSERT INTO public.sagas_payloads VALUES ('sagas', '05nlspns07k6e4ps7ghgdg1s', 'B8gTJHZpbIw1skBrlH9uJA', 'g3f036-qdFqbz3t_', '{"id":"charge 19.90 for completed"}');
INSERT INTO public.sagas_payloads VALUES ('sagas', '05nlspns07k6e4ps7ghgdg1s', 'iVy-a8hRBSvwhQiwim_D3Q', 'bWG0wULnmMl9WkJR', '{"ref":"completed","total":"19.90","skus":["tea ☕","mug"]}');
INSERT INTO public.sagas_payloads VALUES ('sagas', '05nlspns07k6e4ps7ghgdg1s', 'H9SYaFkinfEwt4AMqROAnA', 'VNFNRVtwxg_KEH2s', '{"id":"ship for completed"}');
INSERT INTO public.sagas_payloads VALUES ('sagas', '05nlspodlvbhpbmti16h87b4', '-0T2jk2_bHkXH95haWJZZQ', 'IQWYQ5JQcddBbWaq', '{"ref":"compensated","amount":"19.90"}');
INSERT INTO public.sagas_payloads VALUES ('sagas', '05nlspodlvbhpbmti16h87b4', 'uRTgB2x-keYSdUOIbrIZ6g', 'NCuXrhQ1rF27L1RX', 'null');
INSERT INTO public.sagas_payloads VALUES ('sagas', '05nlspodlvbhpbmti16h87b4', 'i5NVME1yu4yqtVlpnMBXbw', 'yxyQd809qanxYwZe', '{"ref":"compensated","sku":"kettle"}');
INSERT INTO public.sagas_payloads VALUES ('sagas', '05nlspodlvbhpbmti16h87b4', 'nQB9uEMJ4qx7_0bqdwBY6A', 'X20cyTVURbFo2KRL', '{"ref":"compensated","total":"19.90","skus":["tea ☕","mug"]}');
INSERT INTO public.sagas_payloads VALUES ('sagas', '05nlspodlvbhpbmti16h87b4', 'pghjM_i5vQ46CsC7ed_Wyw', 'RWCVhpMNRNb2hFmO', '"Rejected: charge 19.90 was declined"');
INSERT INTO public.sagas_payloads VALUES ('sagas', '05nlspodlvbhpbmti16h87b4', 'IP40ulwBGTdtc1MtRaskcA', '99h3QKZXbrvg2YNj', '{"id":"reserve kettle for compensated"}');
INSERT INTO public.sagas_payloads VALUES ('sagas', '05nlspodun8jjoqsm7erkve2', 'dR95NSdYSvsRLEsrozPnLA', '__1AHWUv-7Rmlz8k', 'null');
INSERT INTO public.sagas_payloads VALUES ('sagas', '05nlspodun8jjoqsm7erkve2', '77qUyXT2uQUfP9KMedqQRg', 'DiQSvAbbM19zY2iG', '{"ref":"undone","sku":"kettle"}');
INSERT INTO public.sagas_payloads VALUES ('sagas', '05nlspodun8jjoqsm7erkve2', 'Dc20vNOYz-LTgQtEqO4LnA', '2-oAfoZripWsAdOi', '{"ref":"undone"}');
INSERT INTO public.sagas_payloads VALUES ('sagas', '05nlspodun8jjoqsm7erkve2', 'V-pKEll7ler1XNX90Z0MyQ', '7QSpV6J03l54W9Vh', 'null');
INSERT INTO public.sagas_payloads VALUES ('sagas', '05nlspodun8jjoqsm7erkve2', 'MrWhF1gUgvXLzsQthr6aYw', 'ekro59HlWowfJCRx', '{"id":"reserve kettle for undone"}');
INSERT INTO public.sagas_payloads VALUES ('sagas', '05nlspodun8jjoqsm7erkve2', 'bWKw3-GjXegSLUeoJIj4Aw', '1gI8sFtqqUGSGw_t', '{"ref":"undone","amount":"19.90"}');
INSERT INTO public.sagas_payloads VALUES ('sagas', '05nlspodun8jjoqsm7erkve2', 'kQX-tnBWg9z6WDPVx_fpvg', 'oDnrcbABrDDpSL0V', '{"ref":"undone","total":"19.90","skus":["tea ☕","mug"]}');
INSERT INTO public.sagas_payloads VALUES ('sagas', '05nlspodun8jjoqsm7erkve2', 'MED1yqvyT-oNlOGYwbbkaQ', 'PGaWn01cjA6x58CL', '{"id":"charge 19.90 for undone"}');
INSERT INTO public.sagas_payloads VALUES ('sagas', '05nlspodun8jjoqsm7erkve2', 'ZsdhpdBQdxwRT8mKjO6yOQ', 'F1v7Q-CjJgKIJLHx', '"as agreed"');
INSERT INTO public.sagas_payloads VALUES ('sagas', '05nlspodun8jjoqsm7erkve2', 'IPKkR4hBa1bckNADdeLXIg', 'YeEcqgGlmeJPkLlt', '{"id":"ship for undone"}');
INSERT INTO public.sagas_payloads VALUES ('sagas', '05nlspoegevnea5kaincaua0', 'adpir2XhlU5q7ASEocSijQ', 'SQDLnmJW7VRf7jeM', '{"id":"reserve kettle for abandoned"}');
INSERT INTO public.sagas_payloads VALUES ('sagas', '05nlspoegevnea5kaincaua0', '9QE5c08TTvNZjHGbZi4v1g', 'eoy2SSILh9z06SI_', '{"ref":"abandoned","total":"19.90","skus":["tea ☕","mug"]}');
INSERT INTO public.sagas_payloads VALUES ('sagas', '05nlspoegevnea5kaincaua0', 'xZ9iNXV9PxYchMWbaGMjnA', 'F6IS-akhFbNL9-bD', '{"ref":"abandoned","amount":"19.90"}');
INSERT INTO public.sagas_payloads VALUES ('sagas', '05nlspoegevnea5kaincaua0', '65gn_5Hl6X60qxwRANwbDQ', 'TBVKt9x619i4uxjP', '"TimeoutError: no reply"');
INSERT INTO public.sagas_payloads VALUES ('sagas', '05nlspoegevnea5kaincaua0', 'IP07sGOdASj8pI0I7C2Qeg', 'CqOALC3bMSNVvr8v', '{"ref":"abandoned","sku":"kettle"}');
INSERT INTO public.sagas_payloads VALUES ('sagas', '05nlspoegevnea5kaincaua0', 'ZxAjvEtItTDdXDCLfkXChA', '5D9RJ4jv910-4Ser', '"as agreed"');
INSERT INTO public.sagas_payloads VALUES ('sagas', '05nlspofmgab92lvmajmjail', '8IRKZC1qwyygaynz04vyVA', 'BAB3mXY0wkI90BIK', '"as agreed"');
INSERT INTO public.sagas_payloads VALUES ('sagas', '05nlspofjcv47amc6vp6m0c3', 'XHZHYNPUOH5TMUhjPnjWaA', 'cl_YcevZ3ffVLhCV', '{"ref":"secret-used","card":{"$sagas.sealed":"gAAAAABrNJ_yvNrpEho3sGGiO2vUwfXwro9lZe_h_kEVgcne4puImc9Jadu_Mob-ZWDPDqU_uUHzkIrqw5Ym8BpqD2o-OWLdaKc_lTp_pa70f29fHQqO9qU="}}');
INSERT INTO public.sagas_payloads VALUES ('sagas', '05nlspofjcv47amc6vp6m0c3', 'ewpaW1Q2GCwmlVcn-OWpnw', '7d5N73TXNaLg2DhC', 'null');
INSERT INTO public.sagas_payloads VALUES ('sagas', '05nlspofjcv47amc6vp6m0c3', 'lOdYa6PrvEAfHd7qTlYVUw', 'FcgYt_uIk1fFDSqW', '{"ref":"secret-used","card":{"$sagas.sealed":"gAAAAABrNJ_y6JjAMV8SvVuQNYiKBvYNpi3GYAq9h_rA1X2JAu3AzuRm30ZFrhPIqeIJy_HVGMjp_9hs3H7xT18e9vvq4xUrZjzrYMI-iy-HC_u-mNRU71s="}}');
INSERT INTO public.sagas_plans VALUES ('sagas', '7dbaf894a4b2cafc57ca04fd8f16f7b2', '{"format":1,"saga":"order","version":1,"deadline":3122064000000,"steps":[{"node":"step","id":"stock.reserve","step":"stock.reserve","args":{"ref":{"from":"reference","path":["ref"]}}},{"node":"step","id":"card.charge","step":"card.charge","args":{"amount":{"from":"reference","path":["total"]},"ref":{"from":"reference","path":["ref"]}}},{"node":"step","id":"parcel.ship","step":"parcel.ship","args":{"ref":{"from":"reference","path":["ref"]}}}],"catalogue":{"card.charge":{"kind":"pivot","do":{"idempotent":false,"key_ttl":86400000,"queue":"payments","timeout":30000,"settle":0,"retries":3,"backoff":1000,"cap":300000,"jitter":false,"probe":false,"takes_result":false,"when_unknown":false,"on_failure":"halt","title":null},"undo":null,"remedy":{"idempotent":true,"key_ttl":3122064000000,"queue":"payments","timeout":30000,"settle":0,"retries":3,"backoff":1000,"cap":300000,"jitter":false,"probe":false,"takes_result":false,"when_unknown":false,"on_failure":"halt","title":null},"scope":[],"returns":true,"approval":"rule","role":"finance","approval_expires":3122064000000},"parcel.ship":{"kind":"retriable","do":{"idempotent":false,"key_ttl":86400000,"queue":null,"timeout":30000,"settle":0,"retries":10,"backoff":1000,"cap":300000,"jitter":false,"probe":true,"takes_result":false,"when_unknown":false,"on_failure":"halt","title":null},"undo":null,"remedy":null,"scope":[],"returns":true,"approval":"never","role":null,"approval_expires":86400000},"stock.reserve":{"kind":"compensable","do":{"idempotent":true,"key_ttl":3122064000000,"queue":null,"timeout":30000,"settle":0,"retries":3,"backoff":1000,"cap":300000,"jitter":false,"probe":false,"takes_result":false,"when_unknown":false,"on_failure":"halt","title":null},"undo":{"idempotent":true,"key_ttl":3122064000000,"queue":null,"timeout":30000,"settle":0,"retries":3,"backoff":1000,"cap":300000,"jitter":false,"probe":false,"takes_result":true,"when_unknown":false,"on_failure":"halt","title":null},"remedy":null,"scope":[],"returns":true,"approval":"never","role":null,"approval_expires":86400000}},"result":{"from":"reference","step":"parcel.ship"},"session":null,"signals":{}}');
INSERT INTO public.sagas_plans VALUES ('sagas', '079a7b5aeda0846b558beddb3bf22f5c', '{"format":1,"saga":"card","version":1,"deadline":null,"steps":[{"node":"step","id":"card.verify","step":"card.verify","args":{"card":{"from":"reference","path":["card"]},"ref":{"from":"reference","path":["ref"]}}}],"catalogue":{"card.verify":{"kind":"pivot","do":{"idempotent":false,"key_ttl":86400000,"queue":null,"timeout":30000,"settle":5000,"retries":3,"backoff":1000,"cap":300000,"jitter":false,"probe":false,"takes_result":false,"when_unknown":false,"on_failure":"halt","title":null},"undo":null,"remedy":null,"scope":[],"returns":false,"approval":"never","role":null,"approval_expires":86400000}},"result":{"from":"literal","value":null},"session":null,"signals":{}}');
INSERT INTO public.sagas_runs VALUES ('sagas', '05nlspns07k6e4ps7ghgdg1s', 'completed', 'order', 'completed', NULL, 11, '2020-01-01 00:00:05.121+00', '2020-01-01 00:00:09.625+00', '7dbaf894a4b2cafc57ca04fd8f16f7b2', 1, 7, 'l3zujoxTmkPFU4EdR3iYePr76zMxe9OXO74gKzo2x8Q', 0, '{"run_id":"05nlspns07k6e4ps7ghgdg1s","key":"completed","saga":"order","plan":"7dbaf894a4b2cafc57ca04fd8f16f7b2","input":"iVy-a8hRBSvwhQiwim_D3Q","lease":10000,"started_at":1577836805121,"updated_at":1577836809625,"deadline":4699900805121,"version":11,"status":"completed","reach":2,"walls_passed":1,"traces":3,"size":3}');
INSERT INTO public.sagas_runs VALUES ('sagas', '05nlspodlvbhpbmti16h87b4', 'compensated', 'order', 'compensated', 'step_failed', 16, '2020-01-01 00:00:09.647+00', '2020-01-01 00:00:09.707+00', '7dbaf894a4b2cafc57ca04fd8f16f7b2', 1, 7, 'ti_NGcRYzmv4JOwDsELu0XEwcFR02L0hmfwFaTAXQtk', 0, '{"run_id":"05nlspodlvbhpbmti16h87b4","key":"compensated","saga":"order","plan":"7dbaf894a4b2cafc57ca04fd8f16f7b2","input":"nQB9uEMJ4qx7_0bqdwBY6A","lease":10000,"started_at":1577836809647,"updated_at":1577836809707,"deadline":4699900809647,"version":16,"status":"compensated","cause":{"code":"step_failed","step":"card.charge","note":"pghjM_i5vQ46CsC7ed_Wyw"},"reach":1,"unwinding":{"code":"step_failed","step":"card.charge","note":"pghjM_i5vQ46CsC7ed_Wyw"},"size":3}');
INSERT INTO public.sagas_runs VALUES ('sagas', '05nlspodun8jjoqsm7erkve2', 'undone', 'order', 'partly_compensated', 'undo_requested', 23, '2020-01-01 00:00:09.717+00', '2020-01-01 00:00:09.833+00', '7dbaf894a4b2cafc57ca04fd8f16f7b2', 1, 12, 'ZsXV3EAks4DqXUVlUy0D6rpwlnLYmNqaJlv3bLXHO3I', 0, '{"run_id":"05nlspodun8jjoqsm7erkve2","key":"undone","saga":"order","plan":"7dbaf894a4b2cafc57ca04fd8f16f7b2","input":"kQX-tnBWg9z6WDPVx_fpvg","lease":10000,"started_at":1577836809717,"updated_at":1577836809833,"deadline":4699900809717,"version":23,"status":"partly_compensated","cause":{"code":"undo_requested","note":"ZsdhpdBQdxwRT8mKjO6yOQ"},"reach":2,"walls_passed":1,"traces":2,"unwinding":{"code":"undo_requested","note":"ZsdhpdBQdxwRT8mKjO6yOQ"},"permit":0,"undo_cause":{"code":"undo_requested","note":"ZsdhpdBQdxwRT8mKjO6yOQ"},"size":3}');
INSERT INTO public.sagas_runs VALUES ('sagas', '05nlspoegevnea5kaincaua0', 'abandoned', 'order', 'abandoned', 'abandoned', 11, '2020-01-01 00:00:09.859+00', '2020-01-01 00:00:09.894+00', '7dbaf894a4b2cafc57ca04fd8f16f7b2', 1, 6, '5d_e76ipRwzf3XrLVIw8siPrNBvjYFcMbJln-al6jek', 0, '{"run_id":"05nlspoegevnea5kaincaua0","key":"abandoned","saga":"order","plan":"7dbaf894a4b2cafc57ca04fd8f16f7b2","input":"9QE5c08TTvNZjHGbZi4v1g","lease":10000,"started_at":1577836809859,"updated_at":1577836809894,"deadline":4699900809859,"version":11,"status":"abandoned","cause":{"code":"abandoned","note":"ZxAjvEtItTDdXDCLfkXChA"},"active":["card.charge"],"reach":1,"walls_in_doubt":1,"traces":1,"abandoned":{"code":"abandoned","note":"ZxAjvEtItTDdXDCLfkXChA"},"size":3}');
INSERT INTO public.sagas_runs VALUES ('sagas', '05nlspofmgab92lvmajmjail', 'redacted', 'order', 'completed', NULL, 12, '2020-01-01 00:00:10.164+00', '2020-01-01 00:00:10.178+00', '7dbaf894a4b2cafc57ca04fd8f16f7b2', 1, 8, 'yAIt18QR12dA9dGcKMmLeB3-f_MB5PhedJ0yHY9jEBQ', 12, '{"run_id":"05nlspofmgab92lvmajmjail","key":"redacted","saga":"order","plan":"7dbaf894a4b2cafc57ca04fd8f16f7b2","input":"PiuwbdcKomXly2BH3EndGA","lease":10000,"started_at":1577836810164,"updated_at":1577836810178,"deadline":4699900810164,"version":12,"status":"completed","reach":2,"walls_passed":1,"traces":3,"size":3,"redacted":12}');
INSERT INTO public.sagas_runs VALUES ('sagas', '05nlspofjcv47amc6vp6m0c3', 'secret-used', 'card', 'completed', NULL, 5, '2020-01-01 00:00:10.139+00', '2020-01-01 00:00:10.146+00', '079a7b5aeda0846b558beddb3bf22f5c', 1, 3, 'S1bZch2OlfBrXog7hhZUEIqujz5FyNdrspc6TLHiv7A', 0, '{"run_id":"05nlspofjcv47amc6vp6m0c3","key":"secret-used","saga":"card","plan":"079a7b5aeda0846b558beddb3bf22f5c","input":"XHZHYNPUOH5TMUhjPnjWaA","lease":10000,"started_at":1577836810139,"updated_at":1577836810146,"version":5,"status":"completed","reach":0,"walls_passed":1,"traces":1,"size":1}');
INSERT INTO public.sagas_steps VALUES ('sagas', '05nlspns07k6e4ps7ghgdg1s', 'parcel.ship', 'parcel.ship', 'retriable', 'landed', 1, 'T18uXladIIk2qWQnBhZ1Vw', 'H9SYaFkinfEwt4AMqROAnA', '{"args":"T18uXladIIk2qWQnBhZ1Vw","do":{"phase":"landed","attempts":1,"first_claim":1577836809618,"landed":10,"output":"H9SYaFkinfEwt4AMqROAnA"}}');
INSERT INTO public.sagas_steps VALUES ('sagas', '05nlspns07k6e4ps7ghgdg1s', 'card.charge', 'card.charge', 'pivot', 'landed', 1, 'PFKbZDXM-R1zyZekZF30aA', 'B8gTJHZpbIw1skBrlH9uJA', '{"args":"PFKbZDXM-R1zyZekZF30aA","do":{"phase":"landed","attempts":1,"first_claim":1577836809526,"landed":7,"output":"B8gTJHZpbIw1skBrlH9uJA"}}');
INSERT INTO public.sagas_steps VALUES ('sagas', '05nlspns07k6e4ps7ghgdg1s', 'stock.reserve', 'stock.reserve', 'compensable', 'landed', 1, 'BNrmkkecx1kQqtOCqoD3fQ', '-vQlIldPXQllQSDxZ0HO7Q', '{"args":"BNrmkkecx1kQqtOCqoD3fQ","do":{"phase":"landed","attempts":1,"first_claim":1577836809501,"landed":4,"output":"-vQlIldPXQllQSDxZ0HO7Q"}}');
INSERT INTO public.sagas_steps VALUES ('sagas', '05nlspodlvbhpbmti16h87b4', 'stock.reserve', 'stock.reserve', 'compensable', 'undone', 1, 'i5NVME1yu4yqtVlpnMBXbw', 'IP40ulwBGTdtc1MtRaskcA', '{"args":"i5NVME1yu4yqtVlpnMBXbw","do":{"phase":"landed","attempts":1,"first_claim":1577836809655,"landed":4,"output":"IP40ulwBGTdtc1MtRaskcA"},"undo":{"phase":"landed","attempts":1,"first_claim":1577836809699,"landed":14,"output":"uRTgB2x-keYSdUOIbrIZ6g"}}');
INSERT INTO public.sagas_steps VALUES ('sagas', '05nlspodlvbhpbmti16h87b4', 'card.charge', 'card.charge', 'pivot', 'failed', 1, '-0T2jk2_bHkXH95haWJZZQ', NULL, '{"args":"-0T2jk2_bHkXH95haWJZZQ","do":{"phase":"failed","attempts":1,"first_claim":1577836809674,"note":"pghjM_i5vQ46CsC7ed_Wyw","refusal":"step_failed"}}');
INSERT INTO public.sagas_steps VALUES ('sagas', '05nlspodun8jjoqsm7erkve2', 'parcel.ship', 'parcel.ship', 'retriable', 'landed', 1, 'Dc20vNOYz-LTgQtEqO4LnA', 'IPKkR4hBa1bckNADdeLXIg', '{"args":"Dc20vNOYz-LTgQtEqO4LnA","do":{"phase":"landed","attempts":1,"first_claim":1577836809784,"landed":10,"output":"IPKkR4hBa1bckNADdeLXIg"}}');
INSERT INTO public.sagas_steps VALUES ('sagas', '05nlspodun8jjoqsm7erkve2', 'card.charge', 'card.charge', 'pivot', 'remedied', 1, 'bWKw3-GjXegSLUeoJIj4Aw', 'MED1yqvyT-oNlOGYwbbkaQ', '{"args":"bWKw3-GjXegSLUeoJIj4Aw","do":{"phase":"landed","attempts":1,"first_claim":1577836809756,"landed":7,"output":"MED1yqvyT-oNlOGYwbbkaQ"},"remedy":{"phase":"landed","attempts":1,"first_claim":1577836809814,"landed":17,"output":"dR95NSdYSvsRLEsrozPnLA"}}');
INSERT INTO public.sagas_steps VALUES ('sagas', '05nlspodun8jjoqsm7erkve2', 'stock.reserve', 'stock.reserve', 'compensable', 'undone', 1, '77qUyXT2uQUfP9KMedqQRg', 'MrWhF1gUgvXLzsQthr6aYw', '{"args":"77qUyXT2uQUfP9KMedqQRg","do":{"phase":"landed","attempts":1,"first_claim":1577836809733,"landed":4,"output":"MrWhF1gUgvXLzsQthr6aYw"},"undo":{"phase":"landed","attempts":1,"first_claim":1577836809832,"landed":21,"output":"V-pKEll7ler1XNX90Z0MyQ"}}');
INSERT INTO public.sagas_steps VALUES ('sagas', '05nlspoegevnea5kaincaua0', 'stock.reserve', 'stock.reserve', 'compensable', 'landed', 1, 'IP07sGOdASj8pI0I7C2Qeg', 'adpir2XhlU5q7ASEocSijQ', '{"args":"IP07sGOdASj8pI0I7C2Qeg","do":{"phase":"landed","attempts":1,"first_claim":1577836809875,"landed":4,"output":"adpir2XhlU5q7ASEocSijQ"}}');
INSERT INTO public.sagas_steps VALUES ('sagas', '05nlspoegevnea5kaincaua0', 'card.charge', 'card.charge', 'pivot', 'unknown', 1, 'xZ9iNXV9PxYchMWbaGMjnA', NULL, '{"args":"xZ9iNXV9PxYchMWbaGMjnA","do":{"phase":"parked","not_before":1577836810891,"attempts":1,"first_claim":1577836809884,"doubts":[{"number":1,"generation":0,"worker":"worker@depot","task":"9b38b9d5b944ad8a4085","claimed_at":1577836809884,"ended_at":1577836809891,"quiet_at":1577836809892}],"note":"65gn_5Hl6X60qxwRANwbDQ","parked":"unknown_outcome"}}');
INSERT INTO public.sagas_steps VALUES ('sagas', '05nlspofmgab92lvmajmjail', 'parcel.ship', 'parcel.ship', 'retriable', 'landed', 1, 'u1xyvqBuK_ldoj6tXD6X9g', 'GlUbtE2goujFXw2s1JHd0Q', '{"args":"u1xyvqBuK_ldoj6tXD6X9g","do":{"phase":"landed","attempts":1,"first_claim":1577836810175,"landed":10,"output":"GlUbtE2goujFXw2s1JHd0Q"}}');
INSERT INTO public.sagas_steps VALUES ('sagas', '05nlspofmgab92lvmajmjail', 'card.charge', 'card.charge', 'pivot', 'landed', 1, '4izrntb8V1QY2Vh6VxlpRA', '_3EQ9WCXIjYUjGxdWaTeuw', '{"args":"4izrntb8V1QY2Vh6VxlpRA","do":{"phase":"landed","attempts":1,"first_claim":1577836810172,"landed":7,"output":"_3EQ9WCXIjYUjGxdWaTeuw"}}');
INSERT INTO public.sagas_steps VALUES ('sagas', '05nlspofmgab92lvmajmjail', 'stock.reserve', 'stock.reserve', 'compensable', 'landed', 1, 'TZkhhd9WJXxCYi2iBWC5sg', 'khvsc2uTfuNC6x3KHCM2_A', '{"args":"TZkhhd9WJXxCYi2iBWC5sg","do":{"phase":"landed","attempts":1,"first_claim":1577836810168,"landed":4,"output":"khvsc2uTfuNC6x3KHCM2_A"}}');
INSERT INTO public.sagas_steps VALUES ('sagas', '05nlspofjcv47amc6vp6m0c3', 'card.verify', 'card.verify', 'pivot', 'landed', 1, 'lOdYa6PrvEAfHd7qTlYVUw', 'ewpaW1Q2GCwmlVcn-OWpnw', '{"args":"lOdYa6PrvEAfHd7qTlYVUw","do":{"phase":"landed","attempts":1,"first_claim":1577836810145,"landed":4,"output":"ewpaW1Q2GCwmlVcn-OWpnw"}}');
SELECT pg_catalog.setval('public.sagas_outbox_id_seq', 3, true);
ALTER TABLE ONLY public.sagas_archive_version
    ADD CONSTRAINT sagas_archive_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.sagas_barrier
    ADD CONSTRAINT sagas_barrier_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.sagas_barrier_version
    ADD CONSTRAINT sagas_barrier_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.sagas_commits
    ADD CONSTRAINT sagas_commits_pkey PRIMARY KEY (namespace, run_id, number);
ALTER TABLE ONLY public.sagas_events
    ADD CONSTRAINT sagas_events_pkey PRIMARY KEY (namespace, run_id, version);
ALTER TABLE ONLY public.sagas_outbox
    ADD CONSTRAINT sagas_outbox_key UNIQUE (namespace, key);
ALTER TABLE ONLY public.sagas_outbox
    ADD CONSTRAINT sagas_outbox_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.sagas_outbox_version
    ADD CONSTRAINT sagas_outbox_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.sagas_payloads
    ADD CONSTRAINT sagas_payloads_pkey PRIMARY KEY (namespace, run_id, ref);
ALTER TABLE ONLY public.sagas_plans
    ADD CONSTRAINT sagas_plans_pkey PRIMARY KEY (namespace, plan_hash);
ALTER TABLE ONLY public.sagas_runs
    ADD CONSTRAINT sagas_runs_pkey PRIMARY KEY (namespace, run_id);
ALTER TABLE ONLY public.sagas_steps
    ADD CONSTRAINT sagas_steps_pkey PRIMARY KEY (namespace, run_id, step_id);
CREATE INDEX ix_sagas_barrier_changed_at ON public.sagas_barrier USING btree (changed_at);
CREATE INDEX sagas_outbox_due ON public.sagas_outbox USING btree (namespace, due_at, id);
CREATE INDEX sagas_runs_key ON public.sagas_runs USING btree (namespace, key, run_id);
CREATE INDEX sagas_runs_reason ON public.sagas_runs USING btree (namespace, reason_code, run_id);
CREATE INDEX sagas_runs_saga ON public.sagas_runs USING btree (namespace, saga, run_id);
CREATE INDEX sagas_runs_status ON public.sagas_runs USING btree (namespace, status, run_id);
CREATE INDEX sagas_steps_step ON public.sagas_steps USING btree (namespace, step, run_id);
